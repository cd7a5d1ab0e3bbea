#pragma once

#include <functional>
#include <string>
#include <type_traits>
#include <utility>

#include "libprof/render/text_buffer.hpp"

namespace libprof::inline v1 {

/// What an exporter writes to. It hands the text on in large pieces.
class ExportFile {
 public:
  using Sink = std::function<void(std::string_view)>;

  explicit ExportFile(Sink sink) : sink_(std::move(sink)) {}

  ExportFile& operator<<(std::string_view text);
  ExportFile& operator<<(char c) { return *this << std::string_view{&c, 1}; }
  template <class Integer>
    requires std::is_integral_v<Integer>
  ExportFile& operator<<(Integer value) {
    buffer_.decimal(+value);
    return *this;
  }

  /// Hands on what is left. Like the operators, it throws what the sink throws.
  void flush();

 private:
  Sink sink_;
  TextBuffer buffer_;
};

/// Writes JSON that is also safe inside an HTML script element.
class JsonOutput {
 public:
  /// Written as it is.
  struct Literal {
    std::string_view text;
  };

  explicit JsonOutput(ExportFile& out) : out_(out) {}

  JsonOutput& key(std::string_view name);

  void value(std::string_view text);
  void value(Literal literal) { separated() << literal.text; }
  void value(double number);
  template <class Integer>
    requires std::is_integral_v<Integer>
  void value(Integer number) {
    if constexpr (std::is_same_v<Integer, bool>)
      value(Literal{number ? "true" : "false"});
    else
      separated() << number;
  }

  /// `fill` writes the members.
  template <class Fill>
  void object(Fill&& fill) {
    enclose('{', fill, '}');
  }
  /// `write` writes what stands for one item.
  template <class Items, class Write>
  void array(const Items& items, Write&& write) {
    enclose(
        '[',
        [&] {
          for (const auto& item : items) write(item);
        },
        ']');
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

 private:
  ExportFile& separated() { return std::exchange(follows_value_, true) ? out_ << ',' : out_; }

  template <class Fill>
  void enclose(char open, Fill&& fill, char close) {
    separated() << open;
    follows_value_ = false;
    fill();
    out_ << close;
    follows_value_ = true;
  }

  ExportFile& out_;
  bool follows_value_ = false;
};

}  // namespace libprof::inline v1
