#include <algorithm>
#include <cmath>
#include <limits>
#include <ostream>

#include <libprof/profile_difference.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/render/profile/call_graph_text.hpp"

namespace libprof::inline v1 {
namespace {

class DifferenceTable {
 public:
  DifferenceTable(const ProfileDifference& difference, const DifferenceStyle& style)
      : difference_(difference), style_(style) {
    for (const Row& row : difference.rows)
      if (!style.baseline_only || has(row, 0)) rows_.push_back(&row);
    std::stable_sort(rows_.begin(), rows_.end(),
                     [this](const Row* a, const Row* b) { return rank(*a) > rank(*b); });
    for (size_t profile = 0; profile < difference.totals.size(); profile++) add_numbers(profile);
    for (size_t key = 0; key < difference.keys.size(); key++) add_key(key);
  }

  void write(std::ostream& out) const {
    TextBuffer text;
    if (style_.comments) append_headings(text);
    for (size_t line = 0; line < rows_.size(); line++) {
      for (const Column& column : columns_) {
        if (!style_.separator || &column != columns_.data())
          text << style_.separator.value_or("  ");
        append_share(text, aligned(column, column.cells[line]),
                     column.emphasis ? column.emphasis(*rows_[line]) : 0, style_.color);
      }
      text << '\n';
    }
    out << text.view();
  }

 private:
  using Row = ProfileDifference::Row;
  using Method = DifferenceStyle::Method;
  struct Column {
    std::string heading;
    size_t width;
    bool is_number;
    std::vector<std::string> cells;
    /// The percentage that chooses a cell's colour.
    std::function<double(const Row&)> emphasis;
  };

  static bool has(const Row& row, size_t profile) { return row.self[profile] != Weight{}; }

  double value(const Row& row, size_t profile) const {
    const auto before = static_cast<double>(row.self[0].period);
    const auto after = static_cast<double>(row.self[profile].period);
    if (style_.method == Method::ratio) return before > 0 ? after / before : 0;
    if (style_.method == Method::weighted)
      return after * static_cast<double>(style_.other_weight) -
             before * static_cast<double>(style_.baseline_weight);
    return 100 * (difference_.share(row, profile) - difference_.share(row, 0));
  }

  bool is_delta() const {
    return style_.method == Method::delta || style_.method == Method::delta_abs;
  }

  double rank(const Row& row) const {
    if (style_.order == 0) return difference_.share(row, 0);
    if (!is_delta() && !has(row, 0)) return -std::numeric_limits<double>::infinity();
    const double change = value(row, style_.order);
    return style_.method == Method::delta_abs ? std::abs(change) : change;
  }

  std::string change_text(const Row& row, size_t profile) const {
    if (!has(row, profile)) return "";
    if (is_delta()) return str_format("{:+.2f}%", value(row, profile));
    if (!has(row, 0)) return "N/A";
    return str_format("{:.{}f}", value(row, profile), style_.method == Method::ratio ? 6 : 0);
  }

  std::string formula(const Row& row, size_t profile) const {
    const uint64_t before = row.self[0].period;
    const uint64_t after = row.self[profile].period;
    if (!has(row, profile)) return "";
    if (style_.method == Method::ratio) return str_format("{} / {}", after, before);
    if (style_.method == Method::weighted)
      return str_format("({} * {}) - ({} * {})", after, style_.other_weight, before,
                        style_.baseline_weight);
    return str_format("({} * 100 / {}) - ({} * 100 / {})", after,
                      difference_.totals[profile].period, before, difference_.totals[0].period);
  }

  /// With the widths that perf gives its columns.
  std::pair<std::string, size_t> change_heading() const {
    if (style_.method == Method::ratio) return {"Ratio", 14};
    if (style_.method == Method::weighted) return {"Weighted diff", 14};
    return {style_.method == Method::delta ? "Delta" : "Delta Abs", 7};
  }

  Column& add_column(std::string heading, size_t least_width, bool is_number,
                     const std::function<std::string(const Row&)>& cell) {
    const size_t width = std::max(least_width, heading.size());
    Column& column = columns_.emplace_back(Column{std::move(heading), width, is_number});
    for (const Row* row : rows_)
      column.width = std::max(column.width, column.cells.emplace_back(cell(*row)).size());
    return column;
  }

  void add_numbers(size_t profile) {
    const std::string suffix = difference_.totals.size() > 2 ? str_format("/{}", profile) : "";
    if (profile == 0) {
      const auto percent = [this](const Row& row) { return 100 * difference_.share(row, 0); };
      add_column("Baseline" + suffix, 0, true, [&](const Row& row) {
        return has(row, 0) ? str_format("{:.2f}{}", percent(row), style_.separator ? "" : "%") : "";
      }).emphasis = percent;
    } else {
      const auto [heading, width] = change_heading();
      Column& column = add_column(heading + suffix, width, true,
                                  [&](const Row& row) { return change_text(row, profile); });
      if (is_delta())
        column.emphasis = [this, profile](const Row& row) { return std::abs(value(row, profile)); };
      if (style_.show_formula)
        add_column("Formula" + suffix, 70, true,
                   [&](const Row& row) { return formula(row, profile); });
    }
    if (style_.show_period)
      add_column((profile ? "Period" : "Base period") + suffix, 14, true, [&](const Row& row) {
        return profile && !has(row, profile) ? "" : std::to_string(row.self[profile].period);
      });
  }

  void add_key(size_t key) {
    const KeyDescription definition = describe_key(difference_.keys[key]);
    add_column(definition.heading, 0, false, [&](const Row& row) {
      return key_cell({row.keys[key], row.in_kernel}, definition, style_.separator);
    });
  }

  std::string aligned(const Column& column, const std::string& text) const {
    if (style_.separator || (!column.is_number && &column == &columns_.back())) return text;
    const std::string padding(column.width - text.size(), ' ');
    return column.is_number ? padding + text : text + padding;
  }

  void append_headings(TextBuffer& text) const {
    const std::vector<std::string>& events = difference_.event_names;
    text << "# Event '" << printable(events[0]) << '\'';
    if (std::count(events.begin(), events.end(), events[0]) != std::ssize(events))
      for (const std::string& event : std::span{events}.subspan(1))
        text << " against '" << printable(event) << '\'';
    text << "\n#\n";
    if (const auto& names = style_.profile_names; names.size() > 2) {
      text << "# Data files:\n";
      for (size_t index = 0; index < names.size(); index++)
        text << str_format("#  [{}] {}{}\n", index, printable(names[index]),
                           index ? "" : " (Baseline)");
      text << "#\n";
    }
    std::string rule;
    for (const Column& column : columns_) {
      const std::string before = rule.empty() ? "# " : style_.separator.value_or("  ");
      text << before << aligned(column, column.heading);
      rule += before + std::string(column.width, '.');
    }
    text << '\n';
    if (!style_.separator) text << rule << "\n#\n";
  }

  const ProfileDifference& difference_;
  const DifferenceStyle& style_;
  std::vector<const Row*> rows_;
  std::vector<Column> columns_;
};

}  // namespace

void DifferenceStyle::apply(std::string_view text) {
  const std::string name = to_lower(trim(text));
  constexpr std::pair<std::string_view, Method> plain[] = {
      {"delta-abs", Method::delta_abs}, {"delta", Method::delta}, {"ratio", Method::ratio}};
  for (const auto& [spelling, meaning] : plain)
    if (name == spelling) {
      method = meaning;
      return;
    }
  constexpr std::string_view weighted = "wdiff:";
  const auto weights = name.starts_with(weighted)
                           ? split(std::string_view{name}.substr(weighted.size()), ',')
                           : std::vector<std::string_view>{};
  const auto weight = [&](size_t index) {
    const auto number = weights.size() == 2 ? parse_integer<int64_t>(weights[index]) : std::nullopt;
    if (!number)
      fail(std::errc::invalid_argument,
           "'{}' is not a comparison that libprof has; use delta-abs, delta, ratio, or two weights "
           "as in wdiff:1,2",
           printable(text));
    return *number;
  };
  std::tie(baseline_weight, other_weight) = std::pair{weight(0), weight(1)};
  method = Method::weighted;
}

void write_difference(std::ostream& out, const ProfileDifference& difference,
                      const DifferenceStyle& style) {
  if (style.order >= difference.totals.size())
    fail(std::errc::invalid_argument, "there is no column {} to order by; the profiles are 0 to {}",
         style.order, std::ssize(difference.totals) - 1);
  DifferenceTable{difference, style}.write(out);
}

}  // namespace libprof::inline v1
