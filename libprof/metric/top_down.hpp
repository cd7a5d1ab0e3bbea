#pragma once

#include <vector>

#include <libprof/pmu.hpp>

namespace libprof::inline v1 {

/// The built-in top-down metrics of one kind of core.
struct TopDownMetrics {
  /// Level 1, and as much of level 2 as the core counts directly. Empty if it counts no slots.
  std::vector<MetricDefinition> definitions;
  /// Whether the vendor's formulas of the same names are wrong or unusable on this machine.
  bool replace_tables = false;
};

TopDownMetrics top_down_metrics(const Pmu& core);

}  // namespace libprof::inline v1
