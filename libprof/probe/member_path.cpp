#include "libprof/probe/member_path.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "libprof/base/fail.hpp"
#include "libprof/base/pattern.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

bool is_pointer_kind(TypeKind kind) {
  return kind == TypeKind::pointer || kind == TypeKind::reference;
}

class MemberPath {
 public:
  MemberPath(const ProbedProgram& program, const ProbeSite& site, const ArgumentRequest& request,
             ProbeVariable variable)
      : program_(program),
        site_(site),
        request_(request),
        type_(variable.type.resolved()),
        name_(variable.name),
        variable_(std::move(variable)) {}

  FetchedArgument follow(std::string_view steps) {
    const bool is_plain = steps.empty();
    for (leave_reference(); !steps.empty(); leave_reference()) {
      if (steps[0] == '[') {
        const size_t close = steps.find(']');
        const auto index = parse_integer<int32_t>(steps.substr(1, close - 1));
        if (!index || close == steps.npos) refuse("an index must be a number in brackets");
        enter_element(*index);
        steps.remove_prefix(close + 1);
        continue;
      }
      const bool is_arrow = steps.starts_with("->");
      if (!is_arrow && steps[0] != '.') refuse("only '->', '.' and '[NUMBER]' may follow a name");
      steps.remove_prefix(is_arrow ? 2 : 1);
      name_.assign(steps.begin(), std::find_if_not(steps.begin(), steps.end(), is_identifier_char));
      steps.remove_prefix(name_.size());
      enter_member(is_arrow);
    }
    FetchedArgument argument = request_.type.ends_with("string") ? string() : scalar();
    // As perf names them.
    const bool has_suffix = is_plain && request_.type == "string" && name_ != "$retval";
    if (name_ != "$retval")
      argument.name = to_probe_name(has_suffix ? name_ + "_string" : name_, longest_field_name);
    return argument;
  }

 private:
  using Kind = FetchLocation::Kind;

  [[noreturn]] void refuse(std::string_view problem) const {
    fail(std::errc::invalid_argument, "cannot fetch '{}' at {}: {}", printable(request_.expression),
         printable(site_.description()), problem);
  }

  std::string typed_name() const { return str_format("'{}'", printable(type_.name())); }
  bool is_untyped() const { return !variable_.fetch_type.empty(); }

  /// Within a value, `offset` is that of the byte.
  FetchLocation here() const {
    for (const Piece& piece : variable_.location.pieces) {
      if (piece.size != UINT64_MAX && offset_ - piece.offset >= piece.size) continue;
      FetchLocation where = piece.where;
      where.offset = wrapping_sum(where.offset, offset_ - piece.offset);
      return where;
    }
    refuse("that part is optimised out");
  }

  std::string fetch_of(const FetchLocation& where, bool is_last) const {
    if (where.is_pointer_to) refuse("it is optimised out, and only what it points to can be read");
    if (where.kind == Kind::value) return where.base;
    if (where.kind == Kind::address) return program_.memory_text(where.offset, site_.address);
    const bool is_users = is_last && request_.in_user_memory && program_.is_kernel();
    const auto distance = static_cast<uint64_t>(where.offset);
    return str_format("{}{}{}({})", where.offset < 0 ? '-' : '+', is_users ? "u" : "",
                      where.offset < 0 ? -distance : distance, where.base);
  }

  void enter_target() {
    FetchLocation target = here();
    if (!std::exchange(target.is_pointer_to, false))
      target = {Kind::memory, fetch_of(target, false)};
    variable_.location.pieces = {{.where = std::move(target)}};
    offset_ = 0;
    type_ = type_.target().resolved();
  }

  void leave_reference() {
    if (type_.kind() == TypeKind::reference && !is_record_kind(type_.target().resolved().kind()))
      enter_target();
  }

  void enter_element(int64_t index) {
    if (type_.kind() == TypeKind::pointer)
      enter_target();
    else if (type_.kind() == TypeKind::array)
      type_ = type_.target().resolved();
    else
      refuse(str_format("{} is neither an array nor a pointer", typed_name()));
    offset_ += index * type_.size();
  }

  void enter_member(bool is_arrow) {
    if (is_untyped()) refuse("its type is not known; fetch by offset, as in '+8(%di):u32'");
    if (type_.kind() == TypeKind::pointer && !is_arrow)
      refuse(str_format("{} is a pointer; write '->'", typed_name()));
    if (is_pointer_kind(type_.kind()))
      enter_target();
    else if (is_arrow)
      refuse(str_format("{} is no pointer; write '.'", typed_name()));
    const auto field =
        is_record_kind(type_.kind()) && !name_.empty() ? type_.find_field(name_) : std::nullopt;
    if (!field) refuse_member();
    for (const Field* part = &*field; part; part = part->parent())
      if (part->role() == Field::Role::virtual_base) refuse("it lies in a virtual base class");
    type_ = field->type().resolved();
    offset_ += field->offset();
    if (field->is_bitfield()) bits_ = {field->bit_offset() % 8, field->bit_size()};
  }

  [[noreturn]] void refuse_member() const {
    std::vector<std::string> names;
    if (is_record_kind(type_.kind()))
      for (const Field& field : type_.fields())
        if (!field.name().empty()) names.emplace_back(field.name());
    std::string advice = did_you_mean(name_, names);
    if (advice.empty() && !names.empty()) advice = "; it has " + printable(join(names, ", "));
    refuse(str_format("{} has no member '{}'{}", typed_name(), printable(name_), advice));
  }

  FetchedArgument string() {
    const bool is_pointer = is_untyped() || type_.kind() == TypeKind::pointer;
    if (!is_untyped() &&
        ((!is_pointer && type_.kind() != TypeKind::array) || type_.target().size() > 1))
      refuse(
          str_format("{} is neither an array of characters nor a pointer to them", typed_name()));
    if (is_pointer) enter_target();
    if (here().kind == Kind::value) refuse("the array is in a register");
    return {.fetch = fetch_of(here(), true), .type = request_.type};
  }

  FetchedArgument scalar() {
    const FetchLocation where = here();
    FetchedArgument argument{.fetch = fetch_of(where, true), .type = request_.type};
    const bool chooses_size = argument.type.size() > 1;
    if (is_untyped()) {
      if (!chooses_size) argument.type += variable_.fetch_type.substr(argument.type.size());
      return argument;
    }
    const uint64_t size = type_.size();
    if (!chooses_size && (is_record_kind(type_.kind()) || type_.kind() == TypeKind::array))
      refuse(
          str_format("{} is no single value; name one of its {}", typed_name(),
                     type_.kind() == TypeKind::array ? "elements, or add ':string'" : "members"));
    if (!chooses_size && size != 1 && size != 2 && size != 4 && size != 8)
      refuse(
          str_format("{} has {} bytes, and the kernel fetches 1, 2, 4 or 8", typed_name(), size));

    const uint64_t shift = bits_.first + (where.kind == Kind::value ? 8 * where.offset : 0);
    const uint64_t width = bits_.second ? bits_.second : 8 * size;
    if (bits_.second || shift != 0) {
      if (shift >= 64 || shift + width > 64) refuse("it does not lie in one word");
      argument.type = str_format("b{}@{}/{}", width, shift,
                                 std::max<uint64_t>(std::bit_ceil(shift + width), 8));
      if (type_.is_signed() && type_.kind() != TypeKind::floating &&
          !request_.type.starts_with('u') && !request_.type.starts_with('x'))
        argument.signed_bits = static_cast<unsigned>(width);
    } else if (!chooses_size) {
      const bool is_signed = type_.is_signed() && type_.kind() != TypeKind::floating;
      if (argument.type.empty()) argument.type = is_signed ? "s" : "x";
      argument.type += std::to_string(width);
    }
    return argument;
  }

  const ProbedProgram& program_;
  const ProbeSite& site_;
  const ArgumentRequest& request_;
  Type type_;
  std::string name_;
  ProbeVariable variable_;
  uint64_t offset_ = 0;
  /// A bitfield's first bit and width.
  std::pair<uint64_t, uint64_t> bits_;
};

}  // namespace

FetchedArgument follow_members(const ProbedProgram& program, const ProbeSite& site,
                               const ArgumentRequest& request, const ProbeVariable& variable,
                               std::string_view steps) {
  return MemberPath{program, site, request, variable}.follow(steps);
}

}  // namespace libprof::inline v1
