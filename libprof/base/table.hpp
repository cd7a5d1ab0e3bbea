#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "libprof/base/json.hpp"
#include "libprof/base/text_buffer.hpp"

namespace libprof::inline v1 {

struct TableStyle {
  enum class Format {
    aligned,    ///< for people
    separated,  ///< perf's `-t`: the same cells unpadded, where a separator in a name becomes '.'
    csv,        ///< RFC 4180, with the columns' keys for a heading and exact numbers
    json,       ///< an object on each line, with the same keys and numbers
  };

  Format format = Format::aligned;
  std::string separator = ",";
  /// Whether the heading is a comment with a dotted rule, as in perf's reports.
  bool commented = false;
  /// The spaces before the first aligned column.
  size_t indent = 2;
  bool color = false;
  JsonStyle json{};
};

/// Rows of names and numbers, in each of the forms that the tools print.
class TableWriter {
 public:
  struct Column {
    /// For CSV and JSON.
    std::string key;
    /// For people.
    std::string heading{};
    /// Numbers are aligned to the right.
    bool is_number = false;
    /// The least that it takes.
    size_t width = 0;
    /// Whether it shares the heading of the column before it, as the events of a group do.
    bool continues = false;
  };

  TableWriter(std::vector<Column> columns, TableStyle style);

  // Each adds the next cell, row by row.

  /// `value` may be untrusted.
  TableWriter& text(std::string_view value);
  /// People read `shown`, in the colour of the percentage `emphasis`. NaN is a missing number.
  TableWriter& number(double value, std::string shown = {}, double emphasis = 0);
  /// People read `shown`, or else the digits.
  TableWriter& count(uint64_t value, std::string shown = {});
  TableWriter& flag(bool value);

  bool is_for_people() const { return style_.format <= TableStyle::Format::separated; }
  size_t rows() const { return cells_.size() / columns_.size(); }

  // These align with all the cells that were added.

  void append_heading(TextBuffer& out) const;
  void append_row(TextBuffer& out, size_t row) const;
  /// The heading and every row.
  std::string to_string() const;

 private:
  struct Cell {
    std::string text;
    float emphasis;
  };

  TableWriter& add(std::string text, double emphasis = 0);

  std::vector<Column> columns_;
  TableStyle style_;
  std::vector<Cell> cells_;
};

/// A name for a field of CSV. A spreadsheet runs one that starts with '=', '+', '-' or '@' as a
/// formula, so that gets an apostrophe first.
std::string without_formula(std::string name);

/// Red for high shares and green for middling ones, as in perf.
void append_share(TextBuffer& out, std::string_view text, double percent, bool color);

}  // namespace libprof::inline v1
