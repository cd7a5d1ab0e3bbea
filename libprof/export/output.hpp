#pragma once

#include <functional>
#include <string>
#include <type_traits>
#include <utility>

#include "libprof/base/json.hpp"
#include "libprof/base/text_buffer.hpp"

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
struct JsonOutput : JsonWriter<ExportFile> {
  explicit JsonOutput(ExportFile& out) : JsonWriter{out, {.in_html = true}} {}
};

}  // namespace libprof::inline v1
