#pragma once

#include <libprof/report.hpp>

#include "libprof/render/text_buffer.hpp"

namespace libprof::inline v1 {

/// Red for high shares and green for middling ones, as in perf.
void append_share(TextBuffer& out, std::string_view text, double percent, bool color);

/// Tells that the types of an event's samples are estimates.
std::string skid_note(std::string_view event);

/// A value as a table's column shows it. Within it, the columns' separator becomes '.'.
std::string key_cell(const ProfileTable::Key& value, const KeyDescription& key,
                     const std::optional<std::string>& separator);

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
