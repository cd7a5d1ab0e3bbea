#include <cmath>
#include <ostream>

#include <libprof/compare.hpp>

#include "libprof/base/format.hpp"
#include "libprof/base/number_text.hpp"
#include "libprof/base/text.hpp"
#include "libprof/render/counts/count_table.hpp"

namespace libprof::inline v1 {
namespace {

std::string change_text(const RelativeChange& change) {
  std::string text =
      std::isfinite(change.estimate) ? str_format("{:+8.2f}%", 100 * change.estimate) : "up from 0";
  if (std::isfinite(change.low) && std::isfinite(change.high))
    str_append(text, "  [{:+.2f}%, {:+.2f}%]", 100 * change.low, 100 * change.high);
  return change.significant ? text : str_format("{:<31}  not significant", text);
}

std::string table_of(const Comparison& comparison) {
  std::string out;
  for (size_t candidate = 0; candidate < comparison.candidates.size(); candidate++) {
    str_append(out, "\n {}: {}", candidate ? "Compared" : "Baseline",
               printable(comparison.candidates[candidate]));
    if (!comparison.quantities.empty())
      str_append(out, " ({} runs)", comparison.quantities[0].statistics[candidate].count);
    std::vector<TableWriter::Column> columns = {{.width = 26},
                                                {.heading = "mean", .is_number = true, .width = 14},
                                                {.heading = "   deviation", .width = 14},
                                                {.heading = "unit"}};
    if (candidate) columns.push_back({.heading = "   change  [95% interval]"});
    TableWriter table{std::move(columns), {.indent = 3}};
    for (const Comparison::Quantity& quantity : comparison.quantities) {
      const Statistics& summary = quantity.statistics[candidate];
      const bool has_unit = !quantity.unit.empty() && quantity.unit != "KiB";
      table.text(quantity.name).text(count_text(summary.mean, has_unit));
      table.text("+- " + count_text(summary.deviation, has_unit)).text(quantity.unit);
      if (candidate) table.text(change_text(quantity.changes[candidate]));
    }
    out += "\n\n" + table.to_string();
  }
  out += '\n';
  for (const std::string& note : comparison.warnings) str_append(out, " {}\n", note);
  return out;
}

std::string records_of(const Comparison& comparison, const CountsStyle& style) {
  TableWriter writer = table_of_keys({"candidate", "quantity", "unit", "runs", "mean", "stddev",
                                      "min", "max", "change", "low", "high", "significant"},
                                     style);
  for (size_t candidate = 0; candidate < comparison.candidates.size(); candidate++)
    for (const Comparison::Quantity& quantity : comparison.quantities) {
      const Statistics& summary = quantity.statistics[candidate];
      const RelativeChange& change = quantity.changes[candidate];
      writer.text(comparison.candidates[candidate]).text(quantity.name).text(quantity.unit);
      writer.number(summary.count).number(summary.mean).number(summary.deviation);
      writer.number(summary.min).number(summary.max);
      writer.number(change.estimate).number(change.low).number(change.high);
      writer.flag(change.significant);
    }
  return writer.to_string();
}

}  // namespace

std::string to_string(const Comparison& comparison, const CountsStyle& style) {
  return style.format == CountsStyle::Format::table ? table_of(comparison)
                                                    : records_of(comparison, style);
}

std::ostream& operator<<(std::ostream& stream, const Comparison& comparison) {
  return stream << to_string(comparison);
}

}  // namespace libprof::inline v1
