#pragma once

#include <cstddef>
#include <span>

#include <libprof/export.hpp>

// Plain values and pure functions: any thread may use them, and nothing throws.

namespace libprof::inline v1 {

/// Repeated measurements of one quantity.
struct LIBPROF_API Statistics {
  size_t count = 0;
  double mean = 0;
  /// The sample's standard deviation.
  double deviation = 0;
  double min = 0;
  double max = 0;

  static Statistics of(std::span<const double> values) noexcept;
};

/// How a mean differs from a baseline's, as a share of the baseline: 0.02 is 2% more.
struct LIBPROF_API RelativeChange {
  double estimate = 0;
  /// The 95% confidence interval (Fieller's, with Welch's degrees of freedom). It is infinite if
  /// the baseline cannot be told from zero, or a side has fewer than two measurements.
  double low = 0;
  double high = 0;
  /// Whether Welch's test tells the means apart, at the 5% level.
  bool significant = false;

  static RelativeChange between(const Statistics& baseline, const Statistics& other) noexcept;
};

}  // namespace libprof::inline v1
