#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include <libprof/statistics.hpp>

namespace libprof::inline v1 {
namespace {

constexpr double confidence = 0.95;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// With t = sqrt(n) tan(angle), Student's density is proportional to cos(angle)^(n - 1), which is
/// smooth on a finite range. So the two-sided quantile is a matter of adding up slices.
double student_quantile(double degrees) {
  constexpr int slices = 500;
  const double range = std::min(std::numbers::pi / 2, 8 / std::sqrt(degrees));
  const double width = range / slices;
  double sums[slices + 1] = {};
  for (int i = 0; i < slices; i++)
    sums[i + 1] = sums[i] + std::pow(std::cos((i + 0.5) * width), degrees - 1);
  const double wanted = confidence * sums[slices];
  const double* above = std::lower_bound(sums, sums + slices, wanted);
  const double position = (above - sums) - (*above - wanted) / (*above - above[-1]);
  return std::sqrt(degrees) * std::tan(position * width);
}

}  // namespace

Statistics Statistics::of(std::span<const double> values) noexcept {
  if (values.empty()) return {};
  const auto [min, max] = std::minmax_element(values.begin(), values.end());
  if (*min == *max) return {values.size(), *min, 0, *min, *max};  // free of rounding
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / values.size();
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return {values.size(), mean, std::sqrt(squares / (values.size() - 1)), *min, *max};
}

RelativeChange RelativeChange::between(const Statistics& baseline,
                                       const Statistics& other) noexcept {
  const double a = baseline.mean, b = other.mean;
  RelativeChange change{a == b ? 0 : (b - a) / std::abs(a), -infinity, infinity};
  if (baseline.count < 2 || other.count < 2) return change;
  const double va = baseline.deviation * baseline.deviation / baseline.count;
  const double vb = other.deviation * other.deviation / other.count;
  if (va + vb == 0) return {change.estimate, change.estimate, change.estimate, a != b};

  const double degrees =
      (va + vb) * (va + vb) / (va * va / (baseline.count - 1) + vb * vb / (other.count - 1));
  const double t2 = std::pow(student_quantile(degrees), 2);
  change.significant = (b - a) * (b - a) > t2 * (va + vb);
  // The ratios r for which b - r a cannot be told from zero lie between a quadratic's roots.
  if (const double leading = a * a - t2 * va; leading > 0) {
    const double half_width = std::sqrt(t2 * (vb * leading + va * b * b)) / leading;
    const double centre = std::copysign(1.0, a) * (a * b / leading - 1);
    change.low = centre - half_width;
    change.high = centre + half_width;
  } else if (change.significant && b > a) {
    change.low = a == 0 ? infinity : 0;
  }
  return change;
}

}  // namespace libprof::inline v1
