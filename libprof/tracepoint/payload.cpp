#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/record/layout.hpp"
#include "libprof/tracepoint/format.hpp"

namespace libprof::inline v1 {

std::optional<PayloadValue> PayloadField::read(std::span<const std::byte> payload) const noexcept {
  Cursor in{payload};
  in.skip(offset);
  uint64_t length = size == 0 ? in.remaining() : size;
  if (storage != Storage::fixed) {
    const uint32_t place = in.u32();
    length = place >> 16;
    if (storage == Storage::dynamic && in.ok()) in = Cursor{payload};
    in.skip(place & 0xffff);
  }
  const Bytes bytes = in.take(length);
  if (!in.ok()) return std::nullopt;
  return PayloadValue{kind, bytes, element_size, is_signed, bit_width};
}

std::optional<PayloadValue> Sample::field(std::string_view name) const noexcept {
  if (!layout_) return std::nullopt;
  const std::optional<Tracepoint>& tracepoint = layout_->tracepoint();
  const PayloadField* found = tracepoint ? tracepoint->find_field(name) : nullptr;
  const auto payload = found ? raw() : std::nullopt;
  return payload ? found->read(*payload) : std::nullopt;
}

void append_value_text(std::string& out, const PayloadField& field, const PayloadValue& value) {
  if (value.kind() == PayloadValue::Kind::string) {
    out += printable(value.string());
    return;
  }
  const bool is_array = value.kind() == PayloadValue::Kind::array;
  if (is_array) out += '{';
  for (size_t index = 0; index < value.size(); index++) {
    if (index) out += ',';
    if (holds_address(field))
      str_append(out, "{:#x}", static_cast<uint64_t>(value[index]));
    else if (value.is_signed())
      str_append(out, "{}", value[index]);
    else
      str_append(out, "{}", static_cast<uint64_t>(value[index]));
  }
  if (is_array) out += '}';
}

}  // namespace libprof::inline v1
