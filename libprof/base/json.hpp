#pragma once

#include <charconv>
#include <cmath>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace libprof::inline v1 {

/// The spacing that a format's readers are used to.
struct JsonStyle {
  std::string_view comma = ",";
  std::string_view colon = ":";
  /// Escapes '<', so that no string can end an HTML script element.
  bool in_html = false;
};

/// As `perf stat -j` prints its objects.
inline constexpr JsonStyle spaced_json{", ", " : "};

/// Appends untrusted text as a quoted JSON string. Stray bytes become U+FFFD.
void append_json_string(std::string& out, std::string_view text, bool in_html = false);

/// Writes JSON as it goes, to a std::string or to anything that takes `<<` of a string_view.
template <class Out>
class JsonWriter {
 public:
  /// JSON that is written as it is. An empty one holds the place of a value that is put in later.
  struct Literal {
    std::string_view text;
  };

  /// With `continues`, it adds to an object or array that already has a value.
  explicit JsonWriter(Out& out, const JsonStyle& style = {}, bool continues = false)
      : out_(out), style_(style), follows_value_(continues) {}

  const Out& out() const { return out_; }

  /// `name` is the library's own, and needs no escapes.
  JsonWriter& key(std::string_view name) {
    separate();
    put("\"", name, "\"", style_.colon);
    follows_value_ = false;
    return *this;
  }
  JsonWriter& untrusted_key(std::string_view name) {
    value(name);
    put(style_.colon);
    follows_value_ = false;
    return *this;
  }

  void value(Literal literal) {
    separate();
    put(literal.text);
  }
  void value(std::string_view text) {
    quoted_.clear();
    append_json_string(quoted_, text, style_.in_html);
    value(Literal{quoted_});
  }
  /// JSON has no infinity and no NaN, so those are null.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void value(Number number) {
    if constexpr (std::is_same_v<Number, bool>) {
      value(Literal{number ? "true" : "false"});
    } else {
      if constexpr (std::is_floating_point_v<Number>)
        if (!std::isfinite(number)) return value(Literal{"null"});
      char digits[32];
      value(Literal{{digits, std::to_chars(digits, std::end(digits), +number).ptr}});
    }
  }
  /// As a string, since most readers of JSON hold numbers in doubles.
  void address(uint64_t number) {
    char digits[16];
    separate();
    put("\"0x", std::string_view{digits, std::to_chars(digits, std::end(digits), number, 16).ptr},
        "\"");
  }

  template <class Value>
  JsonWriter& member(std::string_view name, const Value& content) {
    key(name).value(content);
    return *this;
  }

  /// `fill` writes the members.
  template <class Fill>
  void object(Fill&& fill) {
    enclose("{", fill, "}");
  }
  /// `fill` writes the values.
  template <class Fill>
  void array(Fill&& fill) {
    enclose("[", fill, "]");
  }
  /// `write` writes what stands for one item.
  template <class Items, class Write>
  void array(const Items& items, Write&& write) {
    array([&] {
      for (const auto& item : items) write(item);
    });
  }
  /// An array of an object for each item, whose members `fill` writes.
  template <class Items, class Fill>
  void objects(const Items& items, Fill&& fill) {
    array(items, [&](const auto& item) { object([&] { fill(item); }); });
  }
  /// An array of what `project` gives for each item.
  template <class Items, class Project = std::identity>
  void column(const Items& items, Project&& project = {}) {
    array(items, [&](const auto& item) { value(std::invoke(project, item)); });
  }
  /// An object on a line of its own.
  template <class Fill>
  void line(Fill&& fill) {
    object(fill);
    put("\n");
    follows_value_ = false;
  }

 private:
  template <class... Pieces>
  void put(const Pieces&... pieces) {
    if constexpr (std::is_same_v<Out, std::string>)
      (out_.append(pieces), ...);
    else
      (out_ << ... << std::string_view{pieces});
  }

  void separate() {
    if (std::exchange(follows_value_, true)) put(style_.comma);
  }

  template <class Fill>
  void enclose(std::string_view open, Fill&& fill, std::string_view close) {
    separate();
    put(open);
    follows_value_ = false;
    fill();
    put(close);
    follows_value_ = true;
  }

  Out& out_;
  JsonStyle style_;
  bool follows_value_;
  std::string quoted_;
};

}  // namespace libprof::inline v1
