#pragma once

#include <cmath>

#include <libprof/counts.hpp>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {

/// Lines with the same fields each: CSV under a header, or JSON objects. A line ends with its last
/// field.
class FieldWriter {
 public:
  FieldWriter(std::vector<std::string> keys, const CountsStyle& style)
      : keys_(std::move(keys)),
        json_(style.format == CountsStyle::Format::json),
        separator_(json_ ? ", " : style.separator),
        out_(json_ ? "" : join(keys_, separator_) + '\n') {}

  /// It may be untrusted.
  FieldWriter& text(std::string_view value) {
    std::string field;
    if (json_) {
      append_json_string(field, value);
      return add(field);
    }
    const std::string plain = printable(value);
    if (plain.find('"') == std::string::npos && plain.find(separator_) == std::string::npos)
      return add(plain);
    for (const char c : plain) field.append(c == '"' ? 2 : 1, c);
    return add('"' + field + '"');
  }

  /// Null or empty unless it is finite.
  FieldWriter& number(double value) {
    return add(std::isfinite(value) ? str_format("{:.15g}", value) : json_ ? "null" : "");
  }

  FieldWriter& flag(bool value) { return add(value ? "true" : "false"); }

  std::string take() { return std::move(out_); }

 private:
  FieldWriter& add(std::string_view field) {
    out_ += next_ ? separator_ : json_ ? "{" : "";
    if (json_) str_append(out_, "\"{}\" : ", keys_[next_]);
    out_ += field;
    next_ = (next_ + 1) % keys_.size();
    if (next_ == 0) out_ += json_ ? "}\n" : "\n";
    return *this;
  }

  std::vector<std::string> keys_;
  bool json_;
  std::string separator_;
  std::string out_;
  size_t next_ = 0;
};

}  // namespace libprof::inline v1
