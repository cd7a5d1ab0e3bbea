#pragma once

// A SectionReader and a SectionWriter take the same calls, so that one function template gives a
// section's layout for both.

#include <concepts>
#include <optional>
#include <string>
#include <vector>

#include "libprof/perf_data/features.hpp"

namespace libprof::inline v1 {

class SectionReader {
 public:
  explicit SectionReader(Bytes section) : cursor_(section) {}

  Cursor& cursor() { return cursor_; }

  /// Each of these returns whether the section has such a value.
  template <class T>
  bool has(std::optional<T>& value) {
    value.emplace();
    return true;
  }
  template <class Container>
  bool has(Container& /*values*/) {
    return true;
  }
  /// For what newer versions added to the end of a section. A pipe pads sections to 8 bytes.
  template <class Container>
  bool has_more(Container& /*values*/) {
    return cursor_.remaining() >= 8;
  }

  template <class... Values>
  void operator()(Values&... values) {
    (read(values), ...);
  }
  template <class T>
  void version(T expected) {
    if (cursor_.read<T>() != expected) cursor_.invalidate();
  }
  /// The count is untrusted: the list only grows as far as the section goes.
  template <class T, class Each>
  void repeat(uint64_t count, std::vector<T>& values, Each each) {
    values.clear();
    if (count > 1 << 20) cursor_.invalidate();
    while (values.size() < count && cursor_.ok()) each(values.emplace_back());
    if (!cursor_.ok()) values.clear();
  }
  template <class Count = uint32_t, class T, class Each>
  void list(std::vector<T>& values, Each each) {
    repeat(cursor_.read<Count>(), values, each);
  }

 private:
  template <std::integral T>
  void read(T& value) {
    value = cursor_.read<T>();
  }
  void read(std::string& text) { text = text_before_nul(cursor_.take(cursor_.u32())); }
  void read(std::vector<std::string>& texts) {
    list(texts, [&](std::string& text) { read(text); });
  }

  Cursor cursor_;
};

class SectionWriter {
 public:
  ByteBuffer& bytes() { return bytes_; }

  template <class T>
  bool has(const std::optional<T>& value) {
    return value.has_value();
  }
  template <class Container>
  bool has(const Container& values) {
    return !values.empty();
  }
  template <class Container>
  bool has_more(const Container& values) {
    return has(values);
  }

  template <class... Values>
  void operator()(const Values&... values) {
    (write(values), ...);
  }
  template <class T>
  void version(T number) {
    write(number);
  }
  template <class T, class Each>
  void repeat(uint64_t count, const std::vector<T>& values, Each each) {
    const T absent{};
    for (size_t i = 0; i < count; i++) each(i < values.size() ? values[i] : absent);
  }
  template <class Count = uint32_t, class T, class Each>
  void list(const std::vector<T>& values, Each each) {
    write(static_cast<Count>(values.size()));
    repeat(values.size(), values, each);
  }

 private:
  template <std::integral T>
  void write(T value) {
    append_bytes(bytes_, object_bytes(value));
  }
  void write(const std::string& text) {
    const size_t padded = (text.size() + 64) / 64 * 64;
    write(static_cast<uint32_t>(padded));
    append_bytes(bytes_, bytes_of(text));
    bytes_.resize(bytes_.size() + padded - text.size());
  }
  void write(const std::vector<std::string>& texts) {
    list(texts, [&](const std::string& text) { write(text); });
  }

  ByteBuffer bytes_;
};

}  // namespace libprof::inline v1
