#pragma once

#include <cstddef>
#include <iosfwd>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <libprof/export.hpp>
#include <libprof/profile.hpp>

namespace libprof::inline v1 {

/// How a report shows each row's stacks.
struct LIBPROF_API CallGraphStyle {
  enum class Layout { none, graph, fractal, flat, folded };
  enum class Value { percent, period, count };

  /// Applies `perf report -g`'s list, such as "folded,0.1,caller", to this style. Throws for an
  /// item that it does not know.
  void apply(std::string_view list);

  Layout layout = Layout::graph;
  /// In percent: of the event, or in a fractal of the parent. If absent, the report's
  /// `percent_limit`, or 0.5 without one.
  std::optional<double> threshold{};
  /// How many chains a row shows at most; 0 for all.
  size_t max_chains = 0;
  /// perf's `caller` order. If absent, it holds where children are shown.
  std::optional<bool> top_down{};
  Value value = Value::percent;
};

/// For `write_report`.
struct ReportOptions {
  /// The columns after the numbers; see profile_table.hpp.
  std::vector<std::string> keys = {"comm", "dso", "sym"};
  /// For events with stacks: whether callers are credited with their callees.
  bool children = true;
  /// Orders the rows by their own samples even so.
  bool order_by_self = false;
  CallGraphStyle call_graph{};
  bool show_samples = false;
  bool show_period = false;
  /// If not empty, the numbers to show and the order of the first columns: "overhead",
  /// "overhead_children", "sample", "period", and any of `keys`. The first orders the rows.
  std::vector<std::string> columns{};
  /// Whether all events stand side by side, or none. If absent, those recorded as a group do.
  std::optional<bool> group{};
  /// Hides the rows below this percentage.
  std::optional<double> percent_limit{};
  /// Shows only this many rows of each section.
  std::optional<size_t> max_rows{};
  /// Takes percentages of the samples that the filter lets through, not of all.
  bool relative = false;
  /// Separates columns instead of padding them. Within a name it becomes '.'.
  std::optional<std::string> separator{};
  /// Whether the lines that start with '#' are printed.
  bool comments = true;
  bool color = false;
  /// Whether a thread of the library's may help with the call graphs. The text is the same.
  bool background_threads = true;
  /// A line of JSON for each row of each event, in place of the tables and their call graphs.
  bool json = false;
};

/// What a user asks of a report, before the recording is known.
struct ReportRequest {
  /// `perf report --mem-mode`: samples weigh their latency, and are sorted by what served them.
  struct Memory {
    /// Sorts by data type in place of the symbols.
    bool types = false;
    /// Added to the default keys.
    std::vector<std::string> more_keys{};
  };

  /// Without keys, those that suit the events are taken.
  ProfileOptions profile{};
  ReportOptions report{};
  /// Added to the keys, default or given.
  std::vector<std::string> more_keys{};
  /// Whether taken branches count in place of samples. If absent, they do where they were recorded.
  std::optional<bool> branches{};
  std::optional<Memory> memory{};
};

/// The options for reading a profile and for printing it, which agree with each other.
struct ReportPlan {
  ProfileOptions profile;
  ReportOptions report;
  Warnings warnings{};
};

/// Chooses the keys and the mode as `perf report` does for a recording of these events.
LIBPROF_API ReportPlan plan_report(std::span<const RecordedEvent> events,
                                   const ReportRequest& request = {});

/// Whether an item of `ReportOptions::columns` is one of the numbers, and so no key.
LIBPROF_API bool is_number_column(std::string_view name);

/// Prints a profile as `perf report --stdio` does, with a section for each event or group that has
/// samples, and returns the number of rows. Throws, before it prints, as Profile::table does.
LIBPROF_API size_t write_report(std::ostream& out, const Profile& profile,
                                const ReportOptions& options = {});

}  // namespace libprof::inline v1
