#include <algorithm>
#include <utility>

#include "libprof/base/text.hpp"
#include "libprof/tracepoint/expression.hpp"

namespace libprof::inline v1 {
namespace {

constexpr unsigned most_print_depth = 200;

struct BinaryOperator {
  std::string_view text;
  int precedence;
};
// The longer ones first.
constexpr BinaryOperator binary_operators[] = {
    {"||", 1}, {"&&", 2}, {"==", 6}, {"!=", 6}, {"<=", 7}, {">=", 7},
    {"<<", 8}, {">>", 8}, {"|", 3},  {"^", 4},  {"&", 5},  {"<", 7},
    {">", 7},  {"+", 9},  {"-", 9},  {"*", 10}, {"/", 10}, {"%", 10}};

struct PrintHelper {
  std::string_view name;
  PrintExpression::Kind kind;
  size_t operands;
};
constexpr PrintHelper print_helpers[] = {
    {"__print_flags", PrintExpression::Kind::flags, 1},
    {"__print_flags_u64", PrintExpression::Kind::flags, 1},
    {"__print_symbolic", PrintExpression::Kind::symbolic, 1},
    {"__print_symbolic_u64", PrintExpression::Kind::symbolic, 1},
    {"__print_hex", PrintExpression::Kind::hex, 2},
    {"__print_hex_str", PrintExpression::Kind::hex_string, 2},
    {"__print_array", PrintExpression::Kind::array, 3},
};

constexpr IntegerType c_int{4, true};

IntegerType promoted(IntegerType type) { return type.size < 4 ? c_int : type; }

IntegerType common_type(IntegerType a, IntegerType b) {
  a = promoted(a);
  b = promoted(b);
  if (a.size != b.size) return a.size > b.size ? a : b;
  return {a.size, a.is_signed && b.is_signed};
}

bool is_digit_char(char c) { return c >= '0' && c <= '9'; }
bool is_word_char(char c) {
  return is_digit_char(c) || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

class PrintParser {
 public:
  struct Unsupported {};

  explicit PrintParser(const Tracepoint::State& tracepoint)
      : fields_(tracepoint.fields), rest_(tracepoint.print_format) {}

  PrintCall parse() {
    call_.format = string_literal();
    while (take(",")) call_.arguments.push_back(expression());
    require(peek() == '\0');
    return std::move(call_);
  }

 private:
  using Kind = PrintExpression::Kind;
  using Node = const PrintExpression*;

  static void require(bool condition) {
    if (!condition) throw Unsupported{};
  }

  char peek() {
    while (!rest_.empty() && static_cast<unsigned char>(rest_[0]) <= ' ') rest_.remove_prefix(1);
    return rest_.empty() ? '\0' : rest_[0];
  }

  bool take(std::string_view text) {
    if (!peek() || !rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view word() {
    peek();
    const size_t size = std::find_if_not(rest_.begin(), rest_.end(), is_word_char) - rest_.begin();
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  char literal_char() {
    require(rest_.size() > 1);
    const bool escaped = rest_[0] == '\\';
    const char c = rest_[escaped];
    rest_.remove_prefix(escaped ? 2 : 1);
    if (!escaped) return c;
    return c == 'n' ? '\n' : c == 't' ? '\t' : c == '0' ? '\0' : c;
  }

  std::string string_literal() {
    std::string text;
    require(peek() == '"');
    while (take("\"")) {
      while (!rest_.starts_with('"')) text += literal_char();
      rest_.remove_prefix(1);
    }
    return text;
  }

  Node add(PrintExpression node) {
    bool constant =
        node.kind == Kind::cast || node.kind == Kind::unary || node.kind == Kind::binary;
    for (const Node operand : node.operands) {
      if (!operand) continue;
      constant &= operand->kind == Kind::number;
      node.depth = std::max<uint16_t>(node.depth, operand->depth + 1);
    }
    require(node.depth < most_print_depth);
    if (constant) node = {.type = node.type, .value = node.number({})};
    return &call_.nodes.emplace_back(std::move(node));
  }

  Node expression() {
    const Node condition = binary(1);
    if (!take("?")) return condition;
    require(++nesting_ < most_print_depth);
    const Node yes = expression();
    require(take(":"));
    const Node no = expression();
    nesting_--;
    if (condition->kind == Kind::number) return condition->value ? yes : no;
    return add({.kind = Kind::choice,
                .type = common_type(yes->type, no->type),
                .operands = {condition, yes, no}});
  }

  Node binary(int least_precedence) {
    for (Node left = unary();;) {
      peek();
      const auto* found =
          std::find_if(std::begin(binary_operators), std::end(binary_operators),
                       [&](const BinaryOperator& each) { return rest_.starts_with(each.text); });
      if (found == std::end(binary_operators) || found->precedence < least_precedence) return left;
      take(found->text);
      const Node right = binary(found->precedence + 1);
      const bool is_shift = found->precedence == 8;
      left = add({.kind = Kind::binary,
                  .type = is_shift ? promoted(left->type) : common_type(left->type, right->type),
                  .code = operator_code(found->text),
                  .operands = {left, right}});
    }
  }

  Node unary() {
    require(++nesting_ < most_print_depth);
    const Node result = prefixed();
    nesting_--;
    return result;
  }

  Node prefixed() {
    for (const std::string_view sign : {"!", "~", "-", "+", "&"}) {
      if (!take(sign)) continue;
      const Node operand = unary();
      return add({.kind = Kind::unary,
                  .type = promoted(operand->type),
                  .code = operator_code(sign),
                  .operands = {operand}});
    }
    if (const auto type = cast()) {
      const Node operand = unary();
      return add({.kind = Kind::cast,
                  .type = integer_type(*type).value_or(operand->type),
                  .operands = {operand}});
    }
    Node node = primary();
    while (take("[")) {
      const Node index = expression();
      require(take("]"));
      node = add({.kind = Kind::element, .type = node->type, .operands = {node, index}});
    }
    return node;
  }

  /// Consumes a cast, "(TYPE)". The kernel's typedefs are unknown here, so an unknown name in
  /// parentheses counts as a type if an operand follows it directly.
  std::optional<std::string_view> cast() {
    const std::string_view start = rest_;
    if (take("(") && is_word_char(peek()) && !is_digit_char(peek())) {
      const std::string_view inside = rest_;
      while (!word().empty()) continue;
      while (take("*")) continue;
      const std::string_view type = trim(inside.substr(0, inside.size() - rest_.size()));
      if (take(")") && (integer_type(type) || is_word_char(peek()) || peek() == '(')) return type;
    }
    rest_ = start;
    return std::nullopt;
  }

  Node primary() {
    if (peek() == '"') return add({.kind = Kind::text, .text = string_literal()});
    if (take("'")) {
      const char letter = literal_char();
      require(take("'"));
      return add({.type = c_int, .value = static_cast<unsigned char>(letter)});
    }
    if (take("(REC)->") || take("REC->")) return field(Kind::field);
    if (take("(")) {
      const Node inside = expression();
      require(take(")"));
      return inside;
    }
    const std::string_view name = word();
    require(!name.empty());
    if (is_digit_char(name[0])) return number(name);
    if (name == "true" || name == "false") return add({.type = c_int, .value = name == "true"});
    if (!take("(")) return add({.kind = Kind::unknown});
    const Node result = call(name);
    require(take(")"));
    return result;
  }

  Node number(std::string_view text) {
    const std::string_view digits = text.substr(0, text.find_last_not_of("uUlL") + 1);
    const std::string suffix = to_lower(text.substr(digits.size()));
    const auto value = parse_integer<uint64_t>(digits, digits[0] == '0' ? 8 : 10);
    require(value.has_value());
    const bool is_long = suffix.find('l') != std::string::npos || *value > UINT32_MAX;
    const uint64_t most_signed = is_long ? INT64_MAX : INT32_MAX;
    return add({.type = {static_cast<uint8_t>(is_long ? 8 : 4),
                         suffix.find('u') == std::string::npos && *value <= most_signed},
                .value = *value});
  }

  Node field(Kind kind) {
    const std::string_view name = word();
    const auto found = std::find_if(fields_.begin(), fields_.end(),
                                    [&](const PayloadField& each) { return each.name == name; });
    require(found != fields_.end());
    return add(
        {.kind = kind,
         .type = kind == Kind::field ? IntegerType{found->element_size, found->is_signed} : c_int,
         .field = &*found});
  }

  Node call(std::string_view name) {
    if (name.starts_with("__get_")) {
      if (name.ends_with("_len")) return field(Kind::length);
      const Node array = field(Kind::field);
      if (!name.ends_with("mask")) return array;
      return add({.kind = name.ends_with("cpumask") ? Kind::cpu_mask : Kind::bitmask,
                  .operands = {array}});
    }
    if (name == "__print_dynamic_array") {
      const Node array = field(Kind::field);
      require(take(","));
      return add({.kind = Kind::dynamic_hex, .operands = {array, expression()}});
    }
    if (name == "sizeof") return size_of_operand();
    if (name == "__builtin_expect") {
      const Node value = expression();
      require(take(",") && expression());
      return value;
    }
    for (const PrintHelper& helper : print_helpers)
      if (helper.name == name) return helper_call(helper);
    throw Unsupported{};
  }

  Node size_of_operand() {
    if (take("REC->")) return add({.value = field(Kind::field)->field->size});
    const std::string_view type = rest_.substr(0, rest_.find(')'));
    rest_.remove_prefix(type.size());
    const auto known = integer_type(trim(type));
    require(known.has_value());
    return add({.value = known->size});
  }

  Node helper_call(const PrintHelper& helper) {
    PrintExpression node{.kind = helper.kind};
    for (size_t index = 0; index < helper.operands; index++) {
      require(index == 0 || take(","));
      node.operands[index] = expression();
    }
    if (helper.kind == Kind::flags) {
      require(take(","));
      node.text = string_literal().substr(0, 16);
    }
    while (take(",") && take("{")) {
      if (take("}")) continue;
      const Node value = expression();
      require(take(","));
      const Node text = expression();
      require(take("}"));
      if (value->kind == Kind::number && text->kind == Kind::text)
        node.names.push_back(
            {as_type(value->value,
                     helper.kind == Kind::flags ? IntegerType{value->type.size} : value->type),
             text->text});
    }
    return add(std::move(node));
  }

  const std::vector<PayloadField>& fields_;
  std::string_view rest_;
  unsigned nesting_ = 0;
  PrintCall call_;
};

}  // namespace

std::optional<PrintCall> parse_print_call(const Tracepoint::State& tracepoint) {
  try {
    return PrintParser{tracepoint}.parse();
  } catch (const PrintParser::Unsupported&) {
    return std::nullopt;
  }
}

}  // namespace libprof::inline v1
