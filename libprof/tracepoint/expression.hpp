#pragma once

// The arguments of a tracepoint's print format: C expressions over its fields, and calls of the
// kernel's printing helpers. They come from recordings, so evaluating one is safe on any payload.

#include <deque>

#include "libprof/tracepoint/format.hpp"

namespace libprof::inline v1 {

struct PrintExpression {
  enum class Kind : uint8_t {
    number,
    unknown,  // a name that the kernel left unresolved, which counts as 0
    text,
    field,
    element,  // operands[0][operands[1]]
    cast,
    unary,
    binary,
    choice,
    length,  // of a dynamic field, in bytes
    flags,
    symbolic,
    hex,
    hex_string,
    dynamic_hex,
    array,
    bitmask,
    cpu_mask,
  };
  struct Name {
    uint64_t value;
    std::string text;
  };

  Kind kind = Kind::number;
  /// The type of its value, after C's promotions unless it is a cast.
  IntegerType type;
  /// An operator's one or two characters, as `operator_code` packs them.
  uint16_t code = 0;
  uint16_t depth = 0;
  uint64_t value = 0;
  /// A literal, or what separates flags.
  std::string text;
  const PayloadField* field = nullptr;
  const PrintExpression* operands[3] = {};
  std::vector<Name> names;

  uint64_t number(Bytes payload) const;
  /// The field that it names or points to.
  std::optional<PayloadValue> memory(Bytes payload) const;
  /// What "%s" prints, not yet safe to print.
  void append_string(std::string& out, Bytes payload, const KernelStrings* strings) const;
};

constexpr uint16_t operator_code(std::string_view text) {
  return static_cast<uint16_t>(text[0] | (text.size() > 1 ? text[1] << 8 : 0));
}

/// Cut to the type's size, and extended by its sign.
uint64_t as_type(uint64_t value, IntegerType type);

struct PrintCall {
  std::string format;
  std::vector<const PrintExpression*> arguments;
  /// Owns them.
  std::deque<PrintExpression> nodes;
};

/// Nothing if it is malformed, nests too deep, or has what only the kernel can run. The result
/// refers to the state's fields.
std::optional<PrintCall> parse_print_call(const Tracepoint::State& tracepoint);

}  // namespace libprof::inline v1
