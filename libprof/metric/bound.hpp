#pragma once

#include <libprof/metric.hpp>

#include "libprof/base/state_access.hpp"
#include "libprof/metric/formula.hpp"

namespace libprof::inline v1 {

/// In a bound formula every step that takes a name is of kind `name`, and holds an event's index.
struct Metric::State {
  /// The indexes that stand for `duration_time`, and for an event that is not counted.
  static constexpr size_t wall_clock = SIZE_MAX;
  static constexpr size_t absent = SIZE_MAX - 1;

  MetricDefinition definition;
  std::vector<size_t> events;
  std::vector<FormulaStep> value;
  std::vector<FormulaStep> threshold;
};

/// The built-in metrics that need only generic events. Each is shown beside the first event that
/// its formula names.
std::vector<MetricDefinition> generic_metrics();

}  // namespace libprof::inline v1
