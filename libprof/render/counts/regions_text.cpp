#include <algorithm>
#include <cmath>
#include <ostream>

#include <libprof/regions.hpp>

#include "libprof/base/format.hpp"
#include "libprof/base/number_text.hpp"
#include "libprof/base/text.hpp"
#include "libprof/render/counts/field_writer.hpp"

namespace libprof::inline v1 {
namespace {

using Row = std::vector<std::string>;

std::string aligned(const std::vector<Row>& rows) {
  std::vector<size_t> widths(rows[0].size());
  for (const Row& row : rows)
    for (size_t i = 0; i < row.size(); i++) widths[i] = std::max(widths[i], row[i].size());
  std::string out;
  for (const Row& row : rows) {
    str_append(out, " {:<{}}", row[0], widths[0]);
    for (size_t i = 1; i < row.size(); i++) str_append(out, "  {:>{}}", row[i], widths[i]);
    out += '\n';
  }
  return out;
}

std::string table_of(const RegionTable& table, const CountsStyle& style) {
  if (table.regions.empty()) return " no region has ended yet\n";
  std::vector<Row> rows = {{"region", "calls"}};
  for (const Count& count : table.regions[0].total)
    rows[0].push_back(printable(count.label() + (count.unit().empty() ? "" : " " + count.unit())));
  Row notes;
  const auto note = [&](std::string text) {
    if (std::count(notes.begin(), notes.end(), text) == 0) notes.push_back(std::move(text));
  };
  for (const RegionCounts& region : table.regions) {
    const std::string name = printable(region.name);
    Row& row = rows.emplace_back();
    row.push_back(region.tid ? str_format("{} [{}]", name, region.tid) : name);
    row.push_back(fixed_text(region.calls, 0, style.group_digits));
    for (const Count& count : region.total) {
      const bool scaled = count.status() == CountStatus::scaled;
      row.push_back(count.has_value()
                        ? (scaled ? "~" : "") +
                              count_text(count.value(), !count.unit().empty(), style.group_digits)
                        : "-");
      if (scaled) note("~ marks a count that shared the PMU, and is scaled");
      if (!count.has_value()) note(count.reason());
    }
    if (region.uncounted_calls)
      note(
          str_format("{} calls of '{}' are left out, since their threads could not count; check "
                     "'ulimit -n'",
                     region.uncounted_calls, name));
  }
  std::string out = aligned(rows);
  for (const std::string& text : style.reasons ? notes : Row{}) str_append(out, " {}\n", text);
  return out;
}

std::string records_of(const RegionTable& table, const CountsStyle& style) {
  FieldWriter writer{{"region", "tid", "calls", "uncounted_calls", "event", "unit", "total", "self",
                      "running_percent"},
                     style};
  for (const RegionCounts& region : table.regions)
    for (size_t row = 0; row < region.total.size(); row++) {
      const Count total = region.total[row];
      writer.text(region.name).number(region.tid).number(region.calls);
      writer.number(region.uncounted_calls).text(total.label()).text(total.unit());
      writer.number(total.value_or(NAN)).number(region.self[row].value_or(NAN));
      writer.number(100 * total.running_share());
    }
  return writer.take();
}

}  // namespace

std::string to_string(const RegionTable& table, const CountsStyle& style) {
  return style.format == CountsStyle::Format::table ? table_of(table, style)
                                                    : records_of(table, style);
}

std::ostream& operator<<(std::ostream& stream, const RegionTable& table) {
  return stream << to_string(table);
}

}  // namespace libprof::inline v1
