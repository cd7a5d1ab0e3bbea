#include <charconv>
#include <map>

#include "libprof/base/fail.hpp"
#include "libprof/base/pattern.hpp"
#include "libprof/base/text.hpp"
#include "libprof/metric/formula.hpp"

namespace libprof::inline v1 {
namespace {

using Kind = FormulaStep::Kind;

constexpr size_t max_formula_size = size_t{64} << 10;
constexpr size_t max_nesting = 128;

struct Operator {
  std::string_view symbol;
  int precedence;
  Kind kind;
  bool swapped = false;
};

// Intel's tables write "> =".
constexpr Operator operators[] = {
    {"||", 1, Kind::logical_or},
    {"|", 1, Kind::logical_or},
    {"^", 2, Kind::logical_xor},
    {"&&", 3, Kind::logical_and},
    {"&", 3, Kind::logical_and},
    {"<=", 4, Kind::less_or_equal},
    {"< =", 4, Kind::less_or_equal},
    {"<", 4, Kind::less},
    {">=", 4, Kind::less_or_equal, true},
    {"> =", 4, Kind::less_or_equal, true},
    {">", 4, Kind::less, true},
    {"+", 5, Kind::add},
    {"-", 5, Kind::subtract},
    {"*", 6, Kind::multiply},
    {"/", 6, Kind::divide},
    {"%", 6, Kind::remainder},
};

constexpr std::pair<std::string_view, Kind> functions[] = {
    {"min", Kind::minimum},
    {"max", Kind::maximum},
    {"d_ratio", Kind::ratio_or_zero},
    {"has_event", Kind::has_event},
    {"source_count", Kind::source_count},
    {"aggr_nr", Kind::aggregate_count},
    {"event_scale", Kind::event_scale},
    {"strcmp_cpuid_str", Kind::is_cpu},
};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_name_character(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
         std::string_view{"_.:@?#\\"}.find(c) != std::string_view::npos;
}

class FormulaParser {
 public:
  explicit FormulaParser(std::string_view text) : text_(text), rest_(text) {}

  Formula::Tree parse() {
    conditional();
    if (!skip_blanks().empty()) expected("an operator");
    return std::move(tree_);
  }

 private:
  [[noreturn]] void refuse(const std::string& problem,
                           std::errc code = std::errc::invalid_argument) {
    throw Error{code, point_at("formula", text_, text_.size() - rest_.size(), problem)};
  }

  [[noreturn]] void expected(std::string_view what) {
    refuse(
        str_format("expected {}{}", what, skip_blanks().empty() ? ", but the formula ends" : ""));
  }

  std::string_view skip_blanks() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_;
  }

  bool take(std::string_view token) {
    if (!equal_ignoring_case(skip_blanks().substr(0, token.size()), token)) return false;
    if (is_name_character(token[0]) && rest_.size() > token.size() &&
        is_name_character(rest_[token.size()]))
      return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void require(std::string_view token) {
    if (!take(token)) expected(str_format("'{}'", token));
  }

  size_t emit(FormulaStep step) {
    tree_.steps.push_back(step);
    return tree_.steps.size() - 1;
  }

  size_t nested(size_t (FormulaParser::*part)()) {
    if (++depth_ > max_nesting)
      refuse(str_format("this is nested more than {} deep; split it into several metrics",
                        max_nesting),
             std::errc::value_too_large);
    const size_t step = (this->*part)();
    depth_--;
    return step;
  }

  size_t conditional() {
    const size_t if_true = binary(1);
    if (!take("if")) return if_true;
    const size_t condition = binary(1);
    require("else");
    const size_t if_false = nested(&FormulaParser::conditional);
    return emit({.kind = Kind::choose, .operands = {if_true, condition, if_false}});
  }

  const Operator* next_operator() {
    for (const Operator& each : operators)
      if (skip_blanks().starts_with(each.symbol)) return &each;
    return nullptr;
  }

  size_t binary(int least_precedence) {
    size_t left = unary();
    for (;;) {
      const Operator* next = next_operator();
      if (!next || next->precedence < least_precedence) return left;
      rest_.remove_prefix(next->symbol.size());
      size_t right = binary(next->precedence + 1);
      if (next->swapped) std::swap(left, right);
      left = emit({.kind = next->kind, .operands = {left, right}});
    }
  }

  size_t unary() {
    if (take("-")) return emit({.kind = Kind::negate, .operands = {nested(&FormulaParser::unary)}});
    if (take("!"))
      return emit({.kind = Kind::logical_not, .operands = {nested(&FormulaParser::unary)}});
    if (take("(")) {
      const size_t inner = nested(&FormulaParser::conditional);
      require(")");
      return inner;
    }
    if (take("NaN")) return emit({.number = NAN});
    if (const auto value = number()) return emit({.number = *value});
    const std::string_view start = rest_;
    const std::string word = name();
    return take("(") ? call(word, start) : emit_name(Kind::name, word);
  }

  std::optional<double> number() {
    if (rest_.empty() || (!is_digit(rest_[0]) && rest_[0] != '.')) return std::nullopt;
    double value = 0;
    const char* last = rest_.data() + rest_.size();
    const auto [end, error] = std::from_chars(rest_.data(), last, value);
    if (error != std::errc{} || (end != last && is_name_character(*end)))
      refuse("this is no number; write one as 64, 0.5 or 1e9");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  std::string name() {
    std::string word;
    for (skip_blanks(); !rest_.empty() && is_name_character(rest_[0]); rest_.remove_prefix(1)) {
      const bool escaped = rest_[0] == '\\' && rest_.size() > 1;
      if (escaped) rest_.remove_prefix(1);
      word += rest_[0] == '@' && !escaped ? '/' : rest_[0];
    }
    if (word.empty()) expected("a number, a name or '('");
    return word;
  }

  size_t emit_name(Kind kind, const std::string& word) {
    const auto [place, is_new] = name_indexes_.try_emplace(word, tree_.names.size());
    if (is_new) tree_.names.push_back(word);
    return emit({.kind = kind, .name = place->second});
  }

  size_t call(const std::string& function, std::string_view start) {
    std::vector<std::string> known;
    for (const auto& entry : functions) {
      known.emplace_back(entry.first);
      if (!equal_ignoring_case(entry.first, function)) continue;
      const size_t step = arguments(entry.second);
      require(")");
      return step;
    }
    rest_ = start;
    refuse(str_format("there is no function '{}'; choose from {}", printable(function),
                      join(known, ", ")));
  }

  size_t arguments(Kind kind) {
    if (FormulaStep{kind}.takes_name()) return emit_name(kind, name());
    const size_t first = nested(&FormulaParser::conditional);
    require(",");
    return emit({.kind = kind, .operands = {first, nested(&FormulaParser::conditional)}});
  }

  std::string_view text_;
  std::string_view rest_;
  size_t depth_ = 0;
  Formula::Tree tree_;
  std::map<std::string, size_t> name_indexes_;
};

}  // namespace

Formula::Tree parse_formula(std::string_view text) {
  if (text.size() > max_formula_size)
    fail(std::errc::value_too_large,
         "the formula has {} bytes, and the limit is {}; split it into several metrics",
         text.size(), max_formula_size);
  return FormulaParser{text}.parse();
}

}  // namespace libprof::inline v1
