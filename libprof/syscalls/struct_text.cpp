// Structs are printed from BTF. Only the rules and the few pointers below know any by name.

#include <sys/stat.h>

#include <algorithm>

#include "libprof/base/text.hpp"
#include "libprof/syscalls/argument_text.hpp"
#include "libprof/types/value.hpp"

namespace libprof::inline v1 {
namespace {

/// In one this small, as a timespec or a pollfd, a zero says as much as any other value.
constexpr uint64_t largest_with_zeros = 16;

uint64_t sibling(const ValueMember& member, std::string_view name) {
  const auto field = member.owner.find_field(name);
  return field ? field->read(member.bytes).value_or(0) : 0;
}

bool member_applies(const ValueMember& member) {
  const std::string_view name = member.field.name();
  if (name.empty()) return true;
  if (name.starts_with("__") && member.field.read(member.bytes) == 0U) return false;
  for (const UnionRule& rule : union_rules())
    if (rule.owner == member.owner.identifier() && lists(rule.members, name))
      return !rule.selector.empty() &&
             (sibling(member, rule.selector) == rule.value) == rule.if_equal;
  return true;
}

std::string_view first_name(const Field& field) {
  if (!field.name().empty()) return field.name();
  const std::vector<Field> inner = field.type().fields();
  return inner.empty() ? "" : first_name(inner.front());
}

std::optional<Type> part_of_bpf_attr(const Type& whole, const std::string& command) {
  const std::string_view known = bpf_attributes(command);
  const std::string wanted = known.empty() ? to_lower(command) : std::string{known};
  for (const Field& field : whole.fields())
    if (first_name(field) == wanted) return field.type();
  return std::nullopt;
}

}  // namespace

void ArgumentPrinter::object(const Argument& argument, Bytes bytes) {
  if (!argument.type) {
    const size_t size = argument.integer.size;
    const bool is_set = argument.treatment.style.notation == Notation::signal_set;
    if (!is_set) out_ += '[';
    for (size_t offset = 0; offset + size <= bytes.size(); offset += size) {
      uint64_t bits = 0;
      std::memcpy(&bits, &bytes[offset], size);
      if (offset) out_ += ", ";
      integer(bits, argument.integer, argument.treatment.style);
    }
    if (!is_set) out_ += extent(argument) > bytes.size() / size ? ", ...]" : "]";
    return;
  }
  std::optional<Type> type = argument.type;
  if (type->identifier() == "bpf_attr") {
    std::string command;
    ArgumentPrinter{command, call_}.integer(call_.entry.arguments[0], {2},
                                            named_by("enum bpf_cmd"));
    type = part_of_bpf_attr(*type, command);
    if (!type) return append_hex(out_, call_.entry.arguments[argument.index]);
  }
  // The kernel takes what a caller's older, shorter struct lacks to be zero.
  std::vector<std::byte> whole{bytes.begin(), bytes.end()};
  whole.resize(type->size());
  structure(*type, whole);
}

void ArgumentPrinter::structure(const Type& type, Bytes bytes) {
  const auto spell = [this](const ValueMember& each) -> std::optional<std::string> {
    // `member` appends directly to the output, so there is no text left to return.
    return member(each) ? std::optional{std::string{}} : std::nullopt;
  };
  append_value(
      out_, type, bytes,
      {.skip_zeros = type.size() > largest_with_zeros, .show = member_applies, .spell = spell});
}

void ArgumentPrinter::array(const Type& element, Bytes bytes, uint64_t count) {
  const uint64_t size = element.size();
  const uint64_t shown = std::min(count, bytes.size() / size);
  out_ += '[';
  for (uint64_t index = 0; index < shown; ++index) {
    out_ += index ? ", " : " ";
    structure(element, bytes.subspan(index * size, size));
  }
  out_ += shown < count ? ", ... ]" : " ]";
}

bool ArgumentPrinter::member(const ValueMember& member) {
  const Field& field = member.field;
  const std::string_view owner = member.owner.identifier();
  for (const MemberRule& rule : member_rules())
    if (rule.owner == owner && lists(rule.members, field.name()))
      if (const auto bits = field.read(member.bytes)) {
        integer(*bits, {static_cast<uint8_t>(field.size()), field.type().is_signed()}, rule.style);
        return true;
      }
  // UTIME_NOW and UTIME_OMIT are never valid nanoseconds, so they can be named in any call.
  if (field.name() == "tv_nsec")
    if (const uint64_t bits = field.read(member.bytes).value_or(0);
        bits == UTIME_NOW || bits == UTIME_OMIT) {
      out_ += bits == UTIME_NOW ? "UTIME_NOW" : "UTIME_OMIT";
      return true;
    }
  if (field.name() == "_sifields") {
    const auto details =
        field.type().find_field(signal_details(static_cast<int>(sibling(member, "si_signo")),
                                               static_cast<int>(sibling(member, "si_code"))));
    if (details) structure(details->type(), member.bytes.subspan(field.offset()));
    return details.has_value();
  }
  if (field.name() == "msg_hdr" && at_return_) filled_ = sibling(member, "msg_len");
  return pointer_member(member);
}

bool ArgumentPrinter::pointer_member(const ValueMember& member) {
  const std::string_view name = member.field.name();
  if (name != "iov_base" && name != "msg_name" && name != "msg_iov") return false;
  const uint64_t address = member.field.read(member.bytes).value_or(0);
  if (name == "iov_base") {
    const uint64_t size = std::min(sibling(member, "iov_len"), filled_);
    if (at_return_) filled_ -= size;
    buffer(address, size);
    return true;
  }
  const auto bytes = memory(address);
  if (bytes && name == "msg_name")
    socket_address(*bytes);
  else if (bytes)
    array(member.field.type().target(), *bytes, sibling(member, "msg_iovlen"));
  return bytes.has_value();
}

}  // namespace libprof::inline v1
