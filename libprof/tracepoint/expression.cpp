#include "libprof/tracepoint/expression.hpp"

#include <algorithm>

#include "libprof/base/format.hpp"
#include "libprof/tracepoint/pointer_text.hpp"

namespace libprof::inline v1 {
namespace {

uint64_t apply_unary(uint16_t code, uint64_t value) {
  if (code == operator_code("!")) return !value;
  if (code == operator_code("~")) return ~value;
  return code == operator_code("-") ? -value : value;
}

uint64_t apply_binary(uint16_t code, uint64_t a, uint64_t b, bool is_signed) {
  const auto signed_a = static_cast<int64_t>(a);
  const auto signed_b = static_cast<int64_t>(b);
  const bool less = is_signed ? signed_a < signed_b : a < b;
  const auto quotient = [&]() -> uint64_t {
    if (b == 0 || !is_signed) return b == 0 ? 0 : a / b;
    return signed_b == -1 ? -a : signed_a / signed_b;
  };
  // clang-format off
  switch (code) {
    case operator_code("+"): return a + b;
    case operator_code("-"): return a - b;
    case operator_code("*"): return a * b;
    case operator_code("/"): return quotient();
    case operator_code("%"): return a - quotient() * b;
    case operator_code("&"): return a & b;
    case operator_code("|"): return a | b;
    case operator_code("^"): return a ^ b;
    case operator_code("<<"): return a << (b & 63);
    case operator_code(">>"): return is_signed ? signed_a >> (b & 63) : a >> (b & 63);
    case operator_code("&&"): return a && b;
    case operator_code("||"): return a || b;
    case operator_code("=="): return a == b;
    case operator_code("!="): return a != b;
    case operator_code("<"): return less;
    case operator_code(">="): return !less;
    case operator_code("<="): return less || a == b;
    default: return !less && a != b;
  }
  // clang-format on
}

void append_flag_names(std::string& out, const PrintExpression& call, uint64_t value) {
  const size_t start = out.size();
  const auto add = [&](std::string_view text) {
    if (out.size() > start) out += call.text;
    out += text;
  };
  const bool none = value == 0;
  for (const PrintExpression::Name& name : call.names) {
    if (none && name.value == 0) return add(name.text);
    if (name.value == 0 || (value & name.value) != name.value) continue;
    add(name.text);
    value &= ~name.value;
  }
  if (value) add(str_format("{:#x}", value));
}

void append_symbolic_name(std::string& out, const PrintExpression& call, uint64_t value) {
  // A table may spell a negative number in another width than its field has.
  const IntegerType width{call.operands[0]->type.size};
  for (const PrintExpression::Name& name : call.names) {
    if (as_type(name.value, width) != as_type(value, width)) continue;
    out += name.text;
    return;
  }
  str_append(out, "{:#x}", as_type(value, width));
}

void append_elements(std::string& out, Bytes bytes, uint64_t count, uint64_t size) {
  if (size != 2 && size != 4 && size != 8) size = 1;
  const PayloadValue array{PayloadValue::Kind::array, bytes, static_cast<uint8_t>(size), false};
  out += '{';
  for (size_t index = 0; index < std::min<uint64_t>(count, array.size()); index++)
    str_append(out, "{}{:#x}", index ? "," : "", static_cast<uint64_t>(array[index]));
  out += '}';
}

}  // namespace

uint64_t as_type(uint64_t value, IntegerType type) {
  const unsigned unused = 64 - 8 * type.size;
  value <<= unused;
  return type.is_signed ? static_cast<int64_t>(value) >> unused : value >> unused;
}

uint64_t PrintExpression::number(Bytes payload) const {
  const auto operand = [&](size_t index) { return operands[index]->number(payload); };
  switch (kind) {
    case Kind::field: {
      const auto read = field->read(payload);
      return read ? read->integer() : 0;
    }
    case Kind::element: {
      const auto array = operands[0]->memory(payload);
      return array ? (*array)[operand(1)] : 0;
    }
    case Kind::length: {
      const auto array = field->read(payload);
      return array ? array->bytes().size() : 0;
    }
    case Kind::cast:
      return as_type(operand(0), type);
    case Kind::unary:
      return as_type(apply_unary(code, operand(0)), type);
    case Kind::binary:
      return as_type(
          apply_binary(code, as_type(operand(0), type), as_type(operand(1), type), type.is_signed),
          type);
    case Kind::choice:
      return operand(operand(0) ? 1 : 2);
    default:
      return value;
  }
}

std::optional<PayloadValue> PrintExpression::memory(Bytes payload) const {
  if (kind == Kind::field) return field->read(payload);
  if (kind == Kind::cast || kind == Kind::unary) return operands[0]->memory(payload);
  if (kind == Kind::choice) return operands[operands[0]->number(payload) ? 1 : 2]->memory(payload);
  return std::nullopt;
}

void PrintExpression::append_string(std::string& out, Bytes payload,
                                    const KernelStrings* strings) const {
  const auto operand = [&](size_t index) { return operands[index]->number(payload); };
  const auto bytes = [&](uint64_t most = UINT64_MAX) {
    const auto array = operands[0]->memory(payload);
    const Bytes all = array ? array->bytes() : Bytes{};
    return all.first(std::min<uint64_t>(most, all.size()));
  };
  switch (kind) {
    case Kind::text:
      out += text;
      return;
    case Kind::cast:
      return operands[0]->append_string(out, payload, strings);
    case Kind::choice:
      return operands[operand(0) ? 1 : 2]->append_string(out, payload, strings);
    case Kind::flags:
      return append_flag_names(out, *this, as_type(operand(0), {operands[0]->type.size}));
    case Kind::symbolic:
      return append_symbolic_name(out, *this, operand(0));
    case Kind::hex:
    case Kind::hex_string:
      return append_hex_bytes(out, bytes(operand(1)), kind == Kind::hex ? " " : "");
    case Kind::dynamic_hex:
      return append_elements(out, bytes(), UINT64_MAX, operand(1));
    case Kind::array:
      return append_elements(out, bytes(), operand(1), operand(2));
    case Kind::bitmask:
    case Kind::cpu_mask:
      return append_bitmap(out, bytes(), UINT64_MAX, kind == Kind::cpu_mask);
    default:
      break;
  }
  if (kind == Kind::field && field->kind != PayloadValue::Kind::integer) {
    if (const auto read = field->read(payload)) out += text_before_nul(read->bytes());
    return;
  }
  const uint64_t address = number(payload);
  if (const auto known = strings ? strings->at(address) : std::nullopt)
    out += *known;
  else if (kind == Kind::field || address)
    str_append(out, "{:x}", address);
}

}  // namespace libprof::inline v1
