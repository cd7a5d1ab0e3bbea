#include <bit>

#include <libprof/pmu.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

uint64_t low_bits(unsigned count) { return count >= 64 ? UINT64_MAX : (uint64_t{1} << count) - 1; }

std::optional<unsigned> config_index(std::string_view field) {
  if (field == "config") return 0;
  if (field.size() == 7 && field.starts_with("config") && field[6] >= '1' && field[6] <= '4')
    return field[6] - '0';
  return std::nullopt;
}

// 0 if it is malformed.
uint64_t mask_of(std::string_view ranges) {
  uint64_t mask = 0;
  for (const std::string_view range : split(ranges, ',')) {
    const size_t dash = range.find('-');
    const auto first = parse_integer<unsigned>(trim(range.substr(0, dash)));
    const auto last = dash == std::string_view::npos
                          ? first
                          : parse_integer<unsigned>(trim(range.substr(dash + 1)));
    if (!first || !last || *first > *last || *last > 63) return 0;
    mask |= low_bits(*last - *first + 1) << *first;
  }
  return mask;
}

}  // namespace

PmuFormat PmuFormat::parse(std::string name, std::string_view bits) {
  const size_t colon = bits.find(':');
  const auto config = config_index(trim(bits.substr(0, colon)));
  const uint64_t mask = colon == std::string_view::npos ? 0 : mask_of(bits.substr(colon + 1));
  if (!config || mask == 0)
    fail(std::errc::invalid_argument,
         "'{}' is not a format: expected config to config4 and bits from 0 to 63, as in "
         "'config:0-7,32-35'",
         printable(bits.substr(0, 80)));
  return {std::move(name), *config, mask};
}

std::string PmuFormat::bits() const {
  std::string text = config == 0 ? "config" : str_format("config{}", config);
  char separator = ':';
  for (uint64_t rest = mask; rest != 0; separator = ',') {
    const int first = std::countr_zero(rest);
    const int count = std::countr_one(rest >> first);
    str_append(text, "{}{}", separator, first);
    if (count > 1) str_append(text, "-{}", first + count - 1);
    rest &= ~low_bits(first + count);
  }
  return text;
}

uint64_t PmuFormat::max_value() const noexcept { return low_bits(std::popcount(mask)); }

void PmuFormat::encode(Attr& attr, uint64_t value) const {
  if (value > max_value())
    fail(std::errc::invalid_argument,
         "{:#x} does not fit the term '{}', whose maximum is {} ({:#x})", value, printable(name),
         max_value(), max_value());
  uint64_t word = attr.config(config) & ~mask;
  for (uint64_t rest = mask; value != 0; rest &= rest - 1, value >>= 1)
    word |= (value & 1) << std::countr_zero(rest);
  attr.set_config(config, word);
}

uint64_t PmuFormat::decode(const Attr& attr) const {
  const uint64_t word = attr.config(config);
  uint64_t value = 0;
  unsigned position = 0;
  for (uint64_t rest = mask; rest != 0; rest &= rest - 1)
    value |= (word >> std::countr_zero(rest) & 1) << position++;
  return value;
}

}  // namespace libprof::inline v1
