#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>

namespace libprof::inline v1 {

using Bytes = std::span<const std::byte>;

inline Bytes bytes_of(std::string_view text) { return std::as_bytes(std::span{text}); }

inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The text in a NUL-padded field.
inline std::string_view text_before_nul(Bytes bytes) {
  const std::string_view text = text_of(bytes);
  return text.substr(0, text.find('\0'));
}

/// Reads native-endian binary data at any alignment, and never past its end. A read that does not
/// fit gives zero or nothing, empties the cursor and clears `ok()`, so a parser checks once, after
/// its last read.
class Cursor {
 public:
  Cursor() = default;
  explicit Cursor(Bytes bytes) : next_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  bool ok() const { return ok_; }
  bool empty() const { return next_ == end_; }
  size_t remaining() const { return static_cast<size_t>(end_ - next_); }
  const std::byte* position() const { return next_; }
  Bytes rest() const { return {next_, end_}; }

  /// For a parser that finds a value to be impossible.
  void invalidate() {
    ok_ = false;
    next_ = end_;
  }

  Bytes take(uint64_t size) {
    if (size > remaining()) [[unlikely]] {
      invalidate();
      return {};
    }
    next_ += size;
    return {next_ - size, static_cast<size_t>(size)};
  }

  /// `count` may come from the input: the multiplication cannot overflow.
  Bytes take(uint64_t count, size_t element_size) {
    uint64_t size = 0;
    return take(__builtin_mul_overflow(count, element_size, &size) ? UINT64_MAX : size);
  }

  void skip(uint64_t size) { take(size); }

  template <class T>
  T read() {
    static_assert(std::is_trivially_copyable_v<T>);
    T value{};
    if (const Bytes bytes = take(sizeof value); !bytes.empty())
      std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  uint8_t u8() { return read<uint8_t>(); }
  uint16_t u16() { return read<uint16_t>(); }
  uint32_t u32() { return read<uint32_t>(); }
  uint64_t u64() { return read<uint64_t>(); }

  uint64_t uleb128() { return leb128(false); }
  int64_t sleb128() { return static_cast<int64_t>(leb128(true)); }

  /// A NUL-terminated string, without its terminator.
  std::string_view c_string() {
    const std::string_view text = text_before_nul(rest());
    return take(text.size() + 1).empty() ? std::string_view{} : text;
  }

 private:
  uint64_t leb128(bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0;;) {
      const uint8_t byte = u8();
      if (shift < 64) {
        value |= uint64_t{byte & 0x7fU} << shift;
        shift += 7;
      }
      if (byte & 0x80) continue;
      if (is_signed && (byte & 0x40) && shift < 64) value |= ~uint64_t{0} << shift;
      return value;
    }
  }

  const std::byte* next_ = nullptr;
  const std::byte* end_ = nullptr;
  bool ok_ = true;
};

}  // namespace libprof::inline v1
