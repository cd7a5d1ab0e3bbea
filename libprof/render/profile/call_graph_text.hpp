#pragma once

#include <libprof/report.hpp>

#include "libprof/base/table.hpp"

namespace libprof::inline v1 {

/// The style of perf's reports, with `-t`'s separator if there is one.
inline TableStyle report_table_style(bool json, const std::optional<std::string>& separator,
                                     bool color) {
  using Format = TableStyle::Format;
  return {.format = json        ? Format::json
                    : separator ? Format::separated
                                : Format::aligned,
          .separator = separator.value_or(""),
          .commented = true,
          .color = color};
}

/// A sort key's name in JSON. A tracepoint field gets a prefix if its name is that of a built-in
/// member.
inline std::string json_key_of(const std::string& key) {
  for (const char* number : {"event", "samples", "period", "self_percent", "children_percent"})
    if (key == number) return "field_" + key;
  return key;
}

/// Tells that the types of an event's samples are estimates.
std::string skid_note(std::string_view event);

/// A value as a table's column shows it. Untrusted text.
std::string key_cell(const ProfileTable::Key& value, const KeyDescription& key);

double percent_of(uint64_t part, uint64_t whole);

/// Prints the call trees of one section's rows.
class CallGraphPrinter {
 public:
  CallGraphPrinter(TextBuffer& out, const CallGraphStyle& style, uint64_t event_period, bool color)
      : out_(out), style_(style), event_period_(event_period), color_(color) {}

  /// A root that is named `own_name` is left out of a graph, since the row has just said it.
  void print(std::span<const CallNode> tree, Weight row, std::string_view own_name);

 private:
  void print_graph(std::span<const CallNode> tree, Weight row, std::string_view own_name);
  void print_chains(std::span<const CallNode> tree);
  void append_value(Weight weight, uint64_t whole);
  void append_name(const CallNode& node);

  TextBuffer& out_;
  const CallGraphStyle& style_;
  uint64_t event_period_;
  bool color_;
};

}  // namespace libprof::inline v1
