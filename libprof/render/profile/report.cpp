#include <algorithm>
#include <array>
#include <numeric>
#include <ostream>

#include <libprof/report.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/share_work.hpp"
#include "libprof/base/text.hpp"
#include "libprof/render/profile/call_graph_text.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t report_write_size = 64 * 1024;
/// Each section passes over the whole profile.
constexpr size_t most_reported_events = 8192;
constexpr size_t trees_at_once = 64;
constexpr size_t percent_width = 8;
constexpr size_t count_width = 12;
constexpr size_t id_width = 7;

enum class Number { children, self, samples, period };
constexpr std::array<std::string_view, 4> number_names = {"overhead_children", "overhead", "sample",
                                                          "period"};

std::optional<Number> number_named(std::string_view name) {
  for (size_t index = 0; index < number_names.size(); index++)
    if (equal_ignoring_case(name, number_names[index])) return static_cast<Number>(index);
  return std::nullopt;
}

uint64_t number_of(const ProfileTable::Row& row, Number number, size_t event) {
  const Weight& weight = (number == Number::children ? row.total : row.self)[event];
  return number == Number::samples ? weight.samples : weight.period;
}

using Events = std::vector<size_t>;

/// The events of each section.
std::vector<Events> sections_of(std::span<const ProfileEvent> events, std::optional<bool> group) {
  std::vector<Events> sections;
  for (size_t first = 0; first < events.size();) {
    const size_t wanted = !group ? events[first].group_size : *group ? events.size() : 1;
    Events section(std::clamp<size_t>(wanted, 1, events.size() - first));
    std::iota(section.begin(), section.end(), first);
    first += section.size();
    // When events are grouped only for display, one without samples gets no column: it probably
    // records only side-band data.
    if (group)
      std::erase_if(section, [&](size_t event) { return events[event].total.samples == 0; });
    if (std::any_of(section.begin(), section.end(),
                    [&](size_t event) { return events[event].total.samples; }))
      sections.push_back(std::move(section));
  }
  return sections;
}

/// The one value that the filter leaves a key, which then needs no column.
const std::string* sole_value(const SampleFilter& filter, const KeyDescription& key) {
  const std::vector<std::string>* values = key.name == "comm"  ? &filter.comms
                                           : key.name == "dso" ? &filter.binaries
                                           : key.name == "sym" ? &filter.symbols
                                                               : nullptr;
  return values && values->size() == 1 ? values->data() : nullptr;
}

std::string rounded_count(uint64_t count) {
  size_t unit = 0;
  for (; unit < 3 && count > 1000; unit++) count /= 1000;
  return str_format("{}{}", count, " KMG"[unit]);
}

class Section {
 public:
  Section(const Profile& profile, const Events& events, const ReportOptions& options)
      : profile_(profile),
        events_(events),
        options_(options),
        has_stacks_(std::any_of(events.begin(), events.end(),
                                [&](size_t event) { return profile.events()[event].has_stacks; })),
        children_(options.children && has_stacks_),
        table_(profile.table({options.keys, events, children_})) {
    for (const size_t event : events)
      totals_.push_back(options.relative ? Weight{} : profile.events()[event].total);
    if (options.relative)
      for (const ProfileTable::Row& row : table_.rows())
        for (size_t column = 0; column < events.size(); column++)
          totals_[column] += row.self[column];
    choose_rows();
    choose_columns();
    arrange_columns();
  }

  size_t row_count() const { return rows_.size(); }

  void write(std::ostream& out) {
    const TableWriter lines = lines_of_rows();
    if (options_.comments && !options_.json) {
      append_comments();
      lines.append_heading(text_);
    }
    CallGraphStyle style = options_.call_graph;
    style.threshold = style.threshold.value_or(options_.percent_limit.value_or(0.5));
    CallGraphPrinter graphs{text_, style, totals_[0].period, options_.color};
    const bool draws =
        has_stacks_ && !options_.json && style.layout != CallGraphStyle::Layout::none;
    const auto first_key = std::find_if(columns_.begin(), columns_.end(), [](const Column& column) {
      return column.definition.has_value();
    });
    const bool starts_with_symbol =
        first_key != columns_.end() && first_key->definition->name == "sym";
    std::vector<std::vector<CallNode>> trees;
    for (size_t index = 0; index < rows_.size() && out; index++) {
      const ProfileTable::Row& row = table_.rows()[rows_[index]];
      lines.append_row(text_, index);
      if (draws && index % trees_at_once == 0) trees = call_trees(index, tree_options(style));
      if (draws)
        graphs.print(trees[index % trees_at_once], row.total[0],
                     starts_with_symbol ? row.keys[first_key->key].text : "");
      if (text_.size() >= report_write_size) flush(out);
    }
    if (!options_.json) text_ << (options_.comments ? "\n\n" : "\n");
    flush(out);
  }

 private:
  /// A key or, without a definition, a number.
  struct Column {
    size_t key;
    std::optional<KeyDescription> definition;
    Number number = Number::self;
  };

  void flush(std::ostream& out) {
    out << text_.view();
    text_.clear();
  }

  /// The call trees of the next rows, made on two threads. The light rows at the end of a table are
  /// not worth a second thread.
  std::vector<std::vector<CallNode>> call_trees(size_t first,
                                                const CallTreeOptions& options) const {
    std::vector<std::vector<CallNode>> trees(std::min(trees_at_once, rows_.size() - first));
    const bool heavy = table_.rows()[rows_[first]].total[0].samples >= 200;
    share_work(
        "libprof-trees", options_.background_threads && heavy, trees.size(),
        [&](size_t index) { trees[index] = table_.call_tree(rows_[first + index], options); });
    return trees;
  }

  CallTreeOptions tree_options(const CallGraphStyle& style) const {
    CallTreeOptions tree{.top_down = style.top_down.value_or(children_)};
    if (style.layout == CallGraphStyle::Layout::fractal)
      tree.min_share_of_parent = *style.threshold / 100;
    else
      tree.min_share = *style.threshold / 100 *
                       percent_of(totals_[0].period, profile_.events()[events_[0]].total.period) /
                       100;
    return tree;
  }

  void choose_rows() {
    const auto rows = table_.rows();
    const auto period_of = [&](size_t row) {
      return (options_.order_by_self ? rows[row].self : rows[row].total)[0].period;
    };
    for (size_t row = 0; row < rows.size(); row++)
      if (percent_of(period_of(row), totals_[0].period) >= options_.percent_limit.value_or(0))
        rows_.push_back(row);
    if (options_.order_by_self)
      std::stable_sort(rows_.begin(), rows_.end(),
                       [&](size_t a, size_t b) { return period_of(a) > period_of(b); });
    rows_.resize(std::min(rows_.size(), options_.max_rows.value_or(SIZE_MAX)));
  }

  void choose_columns() {
    const SampleFilter& filter = profile_.filter();
    for (size_t key = 0; key < options_.keys.size(); key++) {
      const KeyDescription definition = describe_key(options_.keys[key]);
      if (const std::string* value = sole_value(filter, definition);
          value && options_.keys.size() > 1 && !options_.json) {
        elided_ += str_format("# {}: {}\n", definition.is_symbol ? "symbol" : definition.name,
                              printable(*value));
        continue;
      }
      columns_.push_back({key, definition});
    }
  }

  static Column column_of(Number number) { return {0, std::nullopt, number}; }

  /// Puts the numbers among the keys.
  void arrange_columns() {
    std::vector<Column> first;
    if (options_.columns.empty()) {
      if (children_) first.push_back(column_of(Number::children));
      first.push_back(column_of(Number::self));
      if (options_.show_samples || options_.json) first.push_back(column_of(Number::samples));
      if (options_.show_period || options_.json) first.push_back(column_of(Number::period));
    }
    for (const std::string& name : options_.columns) {
      if (const std::optional<Number> number = number_named(name)) {
        first.push_back(column_of(*number));
        continue;
      }
      const auto key = std::find(options_.keys.begin(), options_.keys.end(), name);
      if (key == options_.keys.end())
        fail(std::errc::invalid_argument,
             "the column '{}' is no number; list it in ReportOptions::keys", printable(name));
      std::erase_if(columns_, [&](const Column& column) {
        if (options_.keys[column.key] == name) first.push_back(column);
        return options_.keys[column.key] == name;
      });
    }
    columns_.insert(columns_.begin(), first.begin(), first.end());
    if (options_.columns.empty() || columns_.empty()) return;
    std::stable_sort(rows_.begin(), rows_.end(), [&, &by = columns_[0]](size_t a, size_t b) {
      const auto rows = table_.rows();
      return by.definition ? rows[a].keys[by.key].text < rows[b].keys[by.key].text
                           : number_of(rows[a], by.number, 0) > number_of(rows[b], by.number, 0);
    });
  }

  /// "ID:COMM" lines up at its colon.
  std::string align_id(std::string text, const KeyDescription& definition) const {
    if (!definition.heading.ends_with(":Command") || options_.separator || options_.json)
      return text;
    return text.insert(0, id_width - std::min(id_width, text.find(':')), ' ');
  }

  std::vector<TableWriter::Column> headings() const {
    constexpr const char* keys[] = {"children_percent", "self_percent", "samples", "period"};
    const char* names[] = {"Children", children_ && options_.columns.empty() ? "Self" : "Overhead",
                           "Samples", "Period"};
    std::vector<TableWriter::Column> all;
    if (options_.json) all.push_back({"event"});
    for (const Column& column : columns_) {
      const auto number = static_cast<size_t>(column.number);
      if (column.definition)
        all.push_back({json_key_of(options_.keys[column.key]),
                       align_id(column.definition->heading, *column.definition)});
      for (size_t event = 0; event < events_.size() && !column.definition; event++)
        all.push_back({keys[number], event ? "" : names[number], true,
                       column.number < Number::samples ? percent_width : count_width, event > 0});
    }
    return all;
  }

  void add_numbers(TableWriter& lines, const ProfileTable::Row& row, Number number) const {
    for (size_t event = 0; event < events_.size(); event++) {
      const uint64_t value = number_of(row, number, event);
      const double percent = percent_of(value, totals_[event].period);
      if (number < Number::samples)
        lines.number(percent, str_format("{:.2f}%", percent), percent);
      else
        lines.count(value);
    }
  }

  TableWriter lines_of_rows() const {
    TableWriter lines{headings(),
                      report_table_style(options_.json, options_.separator, options_.color)};
    for (const size_t index : rows_) {
      const ProfileTable::Row& row = table_.rows()[index];
      if (options_.json) lines.text(profile_.events()[events_[0]].name);
      for (const Column& column : columns_) {
        if (!column.definition)
          add_numbers(lines, row, column.number);
        else if (options_.json)
          lines.text(row.keys[column.key].text);
        else
          lines.text(
              align_id(key_cell(row.keys[column.key], *column.definition), *column.definition));
      }
    }
    return lines;
  }

  std::string title() const {
    std::vector<std::string> names;
    for (const size_t event : events_) names.push_back(printable(profile_.events()[event].name));
    if (names.size() == 1) return "event '" + names[0] + "'";
    const ProfileEvent& leader = profile_.events()[events_[0]];
    if (leader.group_size != names.size()) return "events '" + join(names, ", ") + "'";
    return str_format("events '{} {{ {} }}'",
                      leader.group_name.empty() ? "anon group" : printable(leader.group_name),
                      join(names, ", "));
  }

  /// For an event of a hybrid CPU, how much of it each kind of core has.
  void append_core_shares() {
    const auto contexts = profile_.contexts();
    if (std::none_of(contexts.begin(), contexts.end(), [&](const SampleContext& context) {
          return context.event == events_[0] && context.find_tag("core");
        }))
      return;
    const ProfileTable cores = profile_.table({{"tag.core"}, {events_[0]}});
    std::vector<std::string> shares;
    for (const ProfileTable::Row& row : cores.rows())
      shares.push_back(str_format(
          "{} {:.2f}%", row.keys[0].text.empty() ? "unknown" : printable(row.keys[0].text),
          percent_of(row.self[0].period, totals_[0].period)));
    if (!shares.empty()) text_ << "# Kinds of core: " << join(shares, ", ") << '\n';
  }

  void append_comments() {
    Weight sum;
    for (const Weight& total : totals_) sum += total;
    if (!elided_.empty()) text_ << elided_ << "#\n";
    const std::span<const ProfileEvent> events = profile_.events();
    text_ << str_format(
        "# Samples: {} of {}\n# {}: {}\n", rounded_count(sum.samples), title(),
        !events[events_[0]].weight.empty() ? "Total weight " : "Event count (approx.)", sum.period);
    append_core_shares();
    const bool shows_types =
        std::any_of(options_.keys.begin(), options_.keys.end(),
                    [](const std::string& key) { return describe_key(key).is_data_type; });
    for (const size_t event : events_)
      if (shows_types && events[event].skids)
        text_ << "# " << skid_note(events[event].name) << '\n';
    text_ << "#\n";
  }

  const Profile& profile_;
  Events events_;
  const ReportOptions& options_;
  bool has_stacks_;
  bool children_;
  ProfileTable table_;
  std::vector<Weight> totals_;
  std::vector<size_t> rows_;
  std::vector<Column> columns_;
  std::string elided_;
  TextBuffer text_;
};

}  // namespace

bool is_number_column(std::string_view name) { return number_named(name).has_value(); }

size_t write_report(std::ostream& out, const Profile& profile, const ReportOptions& options) {
  const auto sampled = std::count_if(profile.events().begin(), profile.events().end(),
                                     [](const ProfileEvent& event) { return event.total.samples; });
  if (static_cast<size_t>(sampled) > most_reported_events)
    fail(std::errc::value_too_large,
         "{} events have samples, and a report takes at most {}; record fewer, or use "
         "`write_script`",
         sampled, most_reported_events);
  size_t rows = 0;
  bool first = true;
  for (const Events& events : sections_of(profile.events(), options.json ? false : options.group)) {
    Section section{profile, events, options};
    if (std::exchange(first, false) && options.comments && !options.json)
      out << str_format("#\n# Total Lost Samples: {}\n#\n", profile.lost());
    section.write(out);
    rows += section.row_count();
  }
  return rows;
}

}  // namespace libprof::inline v1
