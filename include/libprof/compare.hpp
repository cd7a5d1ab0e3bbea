#pragma once

#include <functional>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <libprof/command.hpp>
#include <libprof/counts.hpp>
#include <libprof/event.hpp>
#include <libprof/statistics.hpp>
#include <libprof/warning.hpp>

namespace libprof::inline v1 {

/// What a comparison counts, and how often it runs each candidate.
struct CompareOptions {
  /// By default, `default_counter_events()`. Those that cannot be counted get a warning.
  std::optional<std::string> events{};
  /// As in CounterOptions.
  std::string metrics{};
  std::vector<EventResolver> resolvers{};
  /// Measured runs of each candidate; at least 2.
  size_t runs = 20;
  /// Runs of each candidate before those.
  size_t warm_up = 2;
  /// Called outside the measurement, with the candidate's index.
  std::function<void(size_t)> before_run{};
  std::function<void(size_t)> after_run{};
  /// For commands, such as where their output goes.
  CommandOptions command{};
};

/// Candidates beside the first, which is the baseline. A plain value.
struct LIBPROF_API Comparison {
  struct Quantity {
    /// "wall-time", "peak-memory" (for commands), an event as it was written, or a metric.
    std::string name;
    std::string unit;
    /// Both by candidate. The baseline's own change is zero.
    std::vector<Statistics> statistics;
    std::vector<RelativeChange> changes;
  };

  std::vector<std::string> candidates;
  std::vector<Quantity> quantities;
  /// What was left out or scaled, and why.
  Warnings warnings;

  /// Ignores letter case. Throws if there is no such quantity.
  const Quantity& operator[](std::string_view name) const;
};

/// A candidate of `compare_functions`.
struct NamedFunction {
  std::string name;
  std::function<void()> function;
};

/// Runs the functions in turn on this thread, in an order that changes each round, so that drift
/// hits all alike. Throws for fewer than two candidates or runs, and what the functions throw.
LIBPROF_API Comparison compare_functions(const std::vector<NamedFunction>& functions,
                                         const CompareOptions& options = {});
/// The same for commands, each with its arguments. Also throws if one cannot be run, or fails.
LIBPROF_API Comparison compare_commands(const std::vector<std::vector<std::string>>& commands,
                                        const CompareOptions& options = {});

/// A comparison, by the style's `format` and `separator`. CSV has a header line, and JSON one
/// object per line.
LIBPROF_API std::string to_string(const Comparison& comparison, const CountsStyle& style = {});
/// As a table.
LIBPROF_API std::ostream& operator<<(std::ostream& stream, const Comparison& comparison);

}  // namespace libprof::inline v1
