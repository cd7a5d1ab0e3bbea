#include "libprof/base/table.hpp"

#include <algorithm>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

using TableFormat = TableStyle::Format;

constexpr size_t column_gap = 2;

std::string replaced(std::string text, std::string_view part, std::string_view by) {
  for (size_t at = 0; !part.empty() && (at = text.find(part, at)) != text.npos; at += by.size())
    text.replace(at, part.size(), by);
  return text;
}

}  // namespace

TableWriter::TableWriter(std::vector<Column> columns, TableStyle style)
    : columns_(std::move(columns)), style_(std::move(style)) {
  for (Column& column : columns_) column.width = std::max(column.width, column.heading.size());
}

TableWriter& TableWriter::add(std::string text, double emphasis) {
  Column& column = columns_[cells_.size() % columns_.size()];
  column.width = std::max(column.width, text.size());
  cells_.push_back({std::move(text), static_cast<float>(emphasis)});
  return *this;
}

TableWriter& TableWriter::text(std::string_view value) {
  std::string field;
  switch (style_.format) {
    case TableFormat::aligned:
      return add(printable(value));
    case TableFormat::separated:
      return add(without_formula(replaced(printable(value), style_.separator, ".")));
    case TableFormat::csv:
      field = without_formula(printable(value));
      if (field.find('"') != field.npos || field.find(style_.separator) != field.npos)
        field = '"' + replaced(field, "\"", "\"\"") + '"';
      break;
    case TableFormat::json:
      append_json_string(field, value);
  }
  return add(std::move(field));
}

TableWriter& TableWriter::number(double value, std::string shown, double emphasis) {
  if (is_for_people()) return add(std::move(shown), emphasis);
  if (std::isfinite(value)) return add(str_format("{:.15g}", value));
  return add(style_.format == TableFormat::json ? "null" : "");
}

TableWriter& TableWriter::count(uint64_t value, std::string shown) {
  return add(is_for_people() && !shown.empty() ? std::move(shown) : std::to_string(value));
}

TableWriter& TableWriter::flag(bool value) { return add(value ? "true" : "false"); }

void TableWriter::append_heading(TextBuffer& out) const {
  if (style_.format == TableFormat::json) return;
  const bool aligns = style_.format == TableFormat::aligned;
  std::string rule;
  for (size_t first = 0, next = 0; first < columns_.size(); first = next) {
    const Column& column = columns_[first];
    size_t width = column.width;
    for (next++; next < columns_.size() && columns_[next].continues; next++)
      width += columns_[next].width;
    std::string before = !aligns ? style_.separator : std::string(column_gap, ' ');
    if (first == 0) before = style_.commented ? "# " : std::string(aligns ? style_.indent : 0, ' ');
    out << before;
    if (!aligns)
      out << (is_for_people() ? column.heading : column.key);
    else if (column.is_number)
      out.right(column.heading, width);
    else
      out.left(column.heading, next < columns_.size() ? width : 0);
    rule += before + std::string(width, '.');
  }
  out << '\n';
  if (aligns && style_.commented) out << rule << "\n#\n";
}

void TableWriter::append_row(TextBuffer& out, size_t row) const {
  const Cell* cell = &cells_[row * columns_.size()];
  if (style_.format == TableFormat::json) {
    JsonWriter json{out, style_.json};
    return json.line([&] {
      for (const Column& column : columns_)
        json.untrusted_key(column.key).value(JsonWriter<TextBuffer>::Literal{cell++->text});
    });
  }
  const bool aligns = style_.format == TableFormat::aligned;
  for (const Column& column : columns_) {
    const bool is_first = &column == columns_.data();
    const size_t padding = aligns ? column.width - cell->text.size() : 0;
    if (aligns)
      out.fill(is_first ? style_.indent : column.continues ? 0 : column_gap);
    else if (!is_first)
      out << style_.separator;
    if (column.is_number)
      append_share(out, std::string(padding, ' ') + cell->text, cell->emphasis, style_.color);
    else
      (out << cell->text).fill(&column == &columns_.back() ? 0 : padding);
    cell++;
  }
  out << '\n';
}

std::string TableWriter::to_string() const {
  TextBuffer out;
  append_heading(out);
  for (size_t row = 0; row < rows(); row++) append_row(out, row);
  return std::string{out.view()};
}

std::string without_formula(std::string name) {
  // A spreadsheet looks past spaces, and takes quotes for those of the field.
  const size_t first = name.find_first_not_of(" \"");
  const bool is_formula =
      first != name.npos && std::string_view{"=+-@"}.find(name[first]) != name.npos;
  return is_formula ? "'" + name : std::move(name);
}

void append_share(TextBuffer& out, std::string_view text, double percent, bool color) {
  if (color && percent >= 0.5)
    out << (percent >= 5 ? "\x1b[31m" : "\x1b[32m") << text << "\x1b[m";
  else
    out << text;
}

}  // namespace libprof::inline v1
