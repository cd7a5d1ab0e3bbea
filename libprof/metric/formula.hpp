#pragma once

#include <array>
#include <cmath>
#include <span>
#include <string>
#include <vector>

#include <libprof/metric.hpp>

namespace libprof::inline v1 {

/// One step of a formula. Its operands are earlier steps, so that one pass evaluates them all
/// without recursion. NaN stands for a value that is not known.
struct FormulaStep {
  enum class Kind {
    number,
    name,
    // Functions of a name.
    has_event,
    source_count,
    aggregate_count,
    event_scale,
    is_cpu,
    // Functions of values.
    negate,
    logical_not,
    add,
    subtract,
    multiply,
    divide,
    remainder,
    less,
    less_or_equal,
    logical_and,
    logical_or,
    logical_xor,
    minimum,
    maximum,
    ratio_or_zero,
    choose,  // operands: if true, the condition, if false
  };

  Kind kind = Kind::number;
  double number = 0;
  size_t name = 0;  // an index into the formula's names
  std::array<size_t, 3> operands{};

  bool takes_name() const { return kind >= Kind::name && kind <= Kind::is_cpu; }
  size_t operand_count() const;
  /// For a step that takes no name, from the values of the earlier ones.
  double compute(std::span<const double> values) const;
};

struct Formula::Tree {
  std::vector<FormulaStep> steps;  // the last gives the result
  std::vector<std::string> names;
};

/// Throws as the constructor of Formula does.
Formula::Tree parse_formula(std::string_view text);

/// The last step's value, with `value_of(step)` for those that take a name.
template <class ValueOf>
std::optional<double> run_steps(std::span<const FormulaStep> steps, ValueOf&& value_of) {
  std::vector<double> values;
  values.reserve(steps.size());
  for (const FormulaStep& step : steps)
    values.push_back(step.takes_name() ? value_of(step) : step.compute(values));
  if (values.empty() || !std::isfinite(values.back())) return std::nullopt;
  return values.back();
}

}  // namespace libprof::inline v1
