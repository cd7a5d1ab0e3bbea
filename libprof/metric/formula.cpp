#include "libprof/metric/formula.hpp"

#include <algorithm>

namespace libprof::inline v1 {

size_t FormulaStep::operand_count() const {
  if (kind < Kind::negate) return 0;
  return kind < Kind::add ? 1 : kind == Kind::choose ? 3 : 2;
}

double FormulaStep::compute(std::span<const double> values) const {
  if (kind == Kind::number) return number;
  const double a = values[operands[0]];
  const double b = operand_count() > 1 ? values[operands[1]] : 0;
  const auto is_true = [](double value) { return value != 0 && !std::isnan(value); };

  // These operators short-circuit, so they can have a result even if an operand is unknown (NaN).
  if (kind == Kind::choose && !std::isnan(b)) return b != 0 ? a : values[operands[2]];
  if (kind == Kind::logical_and && (a == 0 || b == 0)) return 0;
  if (kind == Kind::logical_or && (is_true(a) || is_true(b))) return 1;
  if (std::isnan(a) || std::isnan(b)) return NAN;

  switch (kind) {
    case Kind::negate:
      return -a;
    case Kind::logical_not:
      return a == 0;
    case Kind::add:
      return a + b;
    case Kind::subtract:
      return a - b;
    case Kind::multiply:
      return a * b;
    case Kind::divide:
      return b == 0 ? NAN : a / b;
    case Kind::remainder:
      return std::fmod(std::trunc(a), std::trunc(b));
    case Kind::less:
      return a < b;
    case Kind::less_or_equal:
      return a <= b;
    case Kind::logical_and:
      return 1;
    case Kind::logical_or:
      return 0;
    case Kind::logical_xor:
      return is_true(a) != is_true(b);
    case Kind::minimum:
      return std::min(a, b);
    case Kind::maximum:
      return std::max(a, b);
    case Kind::ratio_or_zero:
      return b == 0 ? 0 : a / b;
    default:
      return NAN;
  }
}

Formula::Formula(std::string_view text)
    : tree_(std::make_shared<const Tree>(parse_formula(text))) {}

std::vector<std::string> Formula::names() const { return tree_->names; }

std::optional<double> Formula::evaluate(
    const std::function<std::optional<double>(const std::string& name)>& value_of) const {
  std::vector<std::optional<double>> values;
  for (const std::string& name : tree_->names) values.push_back(value_of(name));
  return run_steps(tree_->steps, [&](const FormulaStep& step) -> double {
    const std::optional<double> value = values[step.name];
    if (step.kind == FormulaStep::Kind::name) return value.value_or(NAN);
    if (step.kind == FormulaStep::Kind::has_event) return value.has_value();
    return step.kind == FormulaStep::Kind::is_cpu ? 0 : 1;
  });
}

}  // namespace libprof::inline v1
