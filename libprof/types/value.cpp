#include "libprof/types/value.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "libprof/base/format.hpp"
#include "libprof/types/graph.hpp"

namespace libprof::inline v1 {
namespace {

bool all_zero(Bytes bytes) {
  return std::all_of(bytes.begin(), bytes.end(),
                     [](std::byte byte) { return byte == std::byte{}; });
}

/// As much of the range as there is.
Bytes slice(Bytes bytes, uint64_t offset, uint64_t size) {
  if (offset >= bytes.size()) return {};
  return bytes.subspan(offset, std::min<uint64_t>(size, bytes.size() - offset));
}

/// A value that is no enumerator is taken apart into flags if the enum looks like a set of them.
void append_enum(std::string& out, const TypeNode& node, uint64_t value) {
  size_t single_bits = 0;
  size_t others = 0;
  uint64_t known = 0;
  for (const NamedValue& enumerator : node.enumerators) {
    const auto bits = static_cast<uint64_t>(enumerator.value);
    if (bits == value) {
      out += enumerator.name;
      return;
    }
    if (std::has_single_bit(bits)) known |= bits;
    if (bits) ++(std::has_single_bit(bits) ? single_bits : others);
  }
  if (value == 0 || (value & ~known) || single_bits < 3 || single_bits <= 3 * others) {
    node.is_signed ? str_append(out, "{}", static_cast<int64_t>(value))
                   : str_append(out, "{}", value);
    return;
  }
  for (const NamedValue& enumerator : node.enumerators)
    if (const auto bit = static_cast<uint64_t>(enumerator.value);
        std::has_single_bit(bit) && (value & bit)) {
      value &= ~bit;
      str_append(out, "{}{}", enumerator.name, value ? "|" : "");
    }
}

void append_scalar(std::string& out, const TypeNode& node, uint64_t value) {
  const bool is_pointer = node.kind == TypeKind::pointer || node.kind == TypeKind::reference;
  if (node.kind == TypeKind::enumeration)
    append_enum(out, node, value);
  else if (node.kind == TypeKind::boolean && value <= 1)
    out += value ? "true" : "false";
  else if (node.kind == TypeKind::floating && node.size == sizeof(float))
    str_append(out, "{}", std::bit_cast<float>(static_cast<uint32_t>(value)));
  else if (node.kind == TypeKind::floating && node.size == sizeof(double))
    str_append(out, "{}", std::bit_cast<double>(value));
  else if (is_pointer && value == 0)
    out += "NULL";
  else if (is_pointer || node.kind == TypeKind::opaque || node.kind == TypeKind::floating)
    str_append(out, "{:#x}", value);
  else if (node.is_signed)
    str_append(out, "{}", static_cast<int64_t>(value));
  else
    str_append(out, "{}", value);
}

/// What is wider than a word: a long double in this machine's format, or else one hex number.
void append_wide(std::string& out, const TypeNode& node, Bytes bytes) {
  if (node.name == "long double" && bytes.size() == sizeof(long double)) {
    str_append(out, "{}", static_cast<double>(Cursor{bytes}.read<long double>()));
    return;
  }
  while (bytes.size() > 1 && bytes.back() == std::byte{}) bytes = bytes.first(bytes.size() - 1);
  str_append(out, "{:#x}", static_cast<unsigned>(bytes.back()));
  for (size_t index = bytes.size() - 1; index-- > 0;)
    str_append(out, "{:02x}", static_cast<unsigned>(bytes[index]));
}

class ValuePrinter {
 public:
  ValuePrinter(std::string& out, const TypeNode& root, const ValueOptions& options)
      : out_(out), options_(options), walk_(root) {}

  void value(const TypeNode& type, Bytes bytes) {
    const TypeWalk::Level level{walk_};
    const TypeNode& node = resolve(type);
    if (node.is_declaration || node.kind == TypeKind::none || node.kind == TypeKind::function)
      out_ += "<incomplete>";
    else if (has_fields(node))
      record(node, bytes);
    else if (node.kind == TypeKind::array)
      array(node, bytes);
    else if (bytes.size() < node.size || node.size == 0)
      out_ += "...";
    else if (const auto bits = read_bits(bytes, 0, node.size * 8, node.is_signed))
      append_scalar(out_, node, *bits);
    else
      wide(node, bytes.first(node.size));
  }

 private:
  /// What is between two brackets.
  struct List {
    bool on_lines = false;
    bool empty = true;
    bool cut = false;
  };

  void wide(const TypeNode& node, Bytes bytes) {
    walk_.step(bytes.size());
    append_wide(out_, node, bytes);
  }

  List open(char bracket, bool on_lines) {
    out_ += bracket;
    ++depth_;
    return {on_lines};
  }

  void space(const List& list) {
    if (list.on_lines)
      out_.append("\n").append(depth_ * 2, ' ');
    else
      out_ += ' ';
  }

  void item(List& list) {
    if (!std::exchange(list.empty, false)) out_ += ',';
    space(list);
  }

  void close(char bracket, List& list) {
    if (list.cut) {
      item(list);
      out_ += "...";
    }
    --depth_;
    if (!list.empty) space(list);
    out_ += bracket;
  }

  void record(const TypeNode& node, Bytes bytes) {
    List list = open('{', options_.indent);
    members(TypeAccess::type(node), bytes, node, 0, list);
    close('}', list);
  }

  void members(const Type& owner, Bytes bytes, const TypeNode& holder, uint64_t start, List& list) {
    const TypeWalk::Level level{walk_};
    for (size_t index = 0; index < holder.members.size(); ++index) {
      walk_.step(1 + holder.members[index].name.size() / 16);
      const Field field = TypeAccess::member(holder, index, start);
      if (field.bit_size() == 0) continue;
      const TypeNode& node = resolve(TypeAccess::node(field.type()));
      const ValueMember member{owner, bytes, field};
      const bool anonymous = field.name().empty() && field.role() == Field::Role::member;
      const bool divisible = has_fields(node) || node.kind == TypeKind::array;
      if (field.offset() + (divisible ? 1 : field.size()) > bytes.size()) {
        list.cut = true;
      } else if (anonymous) {
        if (has_fields(node) && shown(member))
          members(owner, bytes, node, field.bit_offset(), list);
      } else if (field.role() == Field::Role::base && node.members.empty()) {
        continue;
      } else if (shown(member)) {
        item(list);
        named_member(member, node);
      }
    }
  }

  bool shown(const ValueMember& member) {
    const Field& field = member.field;
    if (options_.skip_zeros) {
      const Bytes own = slice(member.bytes, field.offset(), field.size());
      walk_.step(own.size() / 1024);
      if (field.is_bitfield() ? field.read(member.bytes) == 0U
                              : own.size() == field.size() && all_zero(own))
        return false;
    }
    return !options_.show || options_.show(member);
  }

  void named_member(const ValueMember& member, const TypeNode& node) {
    const Field& field = member.field;
    out_.append(field.role() == Field::Role::base ? node.name : field.name()) += ": ";
    if (const auto text = options_.spell ? options_.spell(member) : std::nullopt)
      out_ += *text;
    else if (const auto bits = field.is_bitfield() ? field.read(member.bytes) : std::nullopt)
      append_scalar(out_, node, *bits);
    else
      value(node, slice(member.bytes, field.offset(), field.size()));
  }

  void array(const TypeNode& node, Bytes bytes) {
    const TypeNode& element = resolve(*node.target);
    const uint64_t stride = size_of(element);
    const bool whole = bytes.size() >= size_of(node);
    bytes = slice(bytes, 0, size_of(node));
    if (element.name == "char" && stride == 1) {
      const std::string_view text = text_before_nul(bytes);
      walk_.step(text.size() / 16);
      append_c_string(out_, text);
      if (!whole && text.size() == bytes.size()) out_ += "...";
      return;
    }
    uint64_t count = stride ? bytes.size() / stride : 0;
    if (options_.skip_zeros && whole) {
      walk_.step(bytes.size() / 1024);
      while (count && all_zero(bytes.subspan((count - 1) * stride, stride))) --count;
    }
    List list =
        open('[', options_.indent && (has_fields(element) || element.kind == TypeKind::array));
    list.cut = !whole || count > options_.max_elements;
    for (uint64_t index = 0; index < std::min<uint64_t>(count, options_.max_elements); ++index) {
      item(list);
      value(element, bytes.subspan(index * stride, stride));
    }
    close(']', list);
  }

  std::string& out_;
  const ValueOptions& options_;
  TypeWalk walk_;
  size_t depth_ = 0;
};

}  // namespace

void append_c_string(std::string& out, std::string_view text) {
  constexpr std::string_view special = "\"\\\n\t\r";
  out += '"';
  for (size_t index = 0; index < text.size(); ++index) {
    const auto byte = static_cast<unsigned char>(text[index]);
    if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\') {
      out += text[index];
      continue;
    }
    out += '\\';
    if (const size_t which = special.find(text[index]); which != std::string_view::npos) {
      out += "\"\\ntr"[which];
      continue;
    }
    const bool digit_follows =
        index + 1 < text.size() && text[index + 1] >= '0' && text[index + 1] <= '7';
    for (int shift = 6; shift >= 0; shift -= 3)
      if (digit_follows || shift == 0 || byte >> shift)
        out += static_cast<char>('0' + (byte >> shift & 7));
  }
  out += '"';
}

void append_value(std::string& out, const Type& type, Bytes bytes, const ValueOptions& options) {
  const TypeNode& node = TypeAccess::node(type);
  ValuePrinter{out, node, options}.value(node, bytes);
}

std::string Type::format(Bytes bytes, const ValueOptions& options) const {
  std::string text;
  append_value(text, *this, bytes, options);
  return text;
}

}  // namespace libprof::inline v1
