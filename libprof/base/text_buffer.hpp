#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <utility>

namespace libprof::inline v1 {

/// Builds text on the paths that run per sample, where a format string costs more than the rest.
/// Widths are minimums, as printf's are, and align to the right.
class TextBuffer {
 public:
  TextBuffer() = default;
  TextBuffer(TextBuffer&& other) noexcept { *this = std::move(other); }
  TextBuffer& operator=(TextBuffer&& other) noexcept {
    bytes_.swap(other.bytes_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }

  size_t size() const { return size_; }
  std::string_view view() const { return {bytes_.get(), size_}; }
  void clear() { size_ = 0; }

  TextBuffer& operator<<(char c) {
    *extend(1) = c;
    return *this;
  }
  TextBuffer& operator<<(std::string_view text) {
    if (!text.empty()) std::memcpy(extend(text.size()), text.data(), text.size());
    return *this;
  }

  TextBuffer& fill(size_t count, char c = ' ') {
    if (count) std::memset(extend(count), c, count);
    return *this;
  }
  TextBuffer& right(std::string_view text, size_t width, char padding = ' ') {
    return fill(width - std::min(width, text.size()), padding) << text;
  }
  TextBuffer& left(std::string_view text, size_t width) {
    return (*this << text).fill(width - std::min(width, text.size()));
  }

  template <class Integer>
  TextBuffer& decimal(Integer value, size_t width = 0, char padding = ' ') {
    char digits[24];
    return right({digits, std::to_chars(digits, digits + sizeof digits, value).ptr}, width,
                 padding);
  }
  /// Exactly the last `Digits` digits.
  template <size_t Digits>
  TextBuffer& digits(uint32_t value) {
    char* out = extend(Digits);
    for (size_t index = Digits; index--; value /= 10)
      out[index] = static_cast<char>('0' + value % 10);
    return *this;
  }
  TextBuffer& hex(uint64_t value, size_t width = 0) {
    char digits[16];
    return right({digits, std::to_chars(digits, digits + sizeof digits, value, 16).ptr}, width);
  }

 private:
  char* extend(size_t count) {
    if (count > capacity_ - size_) [[unlikely]]
      grow(count);
    return bytes_.get() + std::exchange(size_, size_ + count);
  }

  [[gnu::noinline]] void grow(size_t count) {
    capacity_ = std::max(capacity_ * 2, size_ + count + 32);
    std::unique_ptr<char[]> larger{new char[capacity_]};
    std::copy_n(bytes_.get(), size_, larger.get());
    bytes_ = std::move(larger);
  }

  std::unique_ptr<char[]> bytes_;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace libprof::inline v1
