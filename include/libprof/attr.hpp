#pragma once

#include <linux/perf_event.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include <libprof/export.hpp>

namespace libprof::inline v1 {

/// A `perf_event_attr` in zero-padded storage that is larger than any kernel header's struct, so
/// that fields newer than the installed header work all the same. A plain value.
class LIBPROF_API Attr {
 public:
  static constexpr size_t capacity = 256;

  /// All zero, but for `size`.
  Attr() noexcept;
  /// Copies the user's own struct, as large as their header declares it.
  Attr(const perf_event_attr& attr) noexcept : Attr(std::as_bytes(std::span{&attr, 1})) {}
  /// Copies an attr of any version from its first `capacity` bytes. Its `size` field stays as it
  /// is, unless it is zero.
  explicit Attr(std::span<const std::byte> bytes) noexcept;

  perf_event_attr& operator*() noexcept { return attr_; }
  const perf_event_attr& operator*() const noexcept { return attr_; }
  perf_event_attr* operator->() noexcept { return &attr_; }
  const perf_event_attr* operator->() const noexcept { return &attr_; }

  /// `config` for 0, and `config1` to `config4` for 1 to 4. Throws for any other index.
  uint64_t config(unsigned index) const;
  /// Also raises `size` to hold the field, if the value is not zero.
  void set_config(unsigned index, uint64_t value);

  /// Flags that old headers lack, by their bit in the word that starts with `disabled`.
  enum class Flag : unsigned {
    build_id = 34,
    inherit_thread = 35,
    remove_on_exec = 36,
    sigtrap = 37,
    defer_callchain = 38,
    defer_output = 39,
  };
  bool flag(Flag flag) const noexcept;
  void set_flag(Flag flag, bool value = true) noexcept;

  /// The smallest size, from 128 up, that holds every field that is set. Kernels and readers refuse
  /// an attr larger than their own.
  uint32_t minimal_size() const noexcept;
  /// All of the storage.
  std::span<const std::byte, capacity> bytes() const noexcept { return bytes_; }

  /// Compares everything but `size`.
  bool operator==(const Attr& other) const noexcept;

 private:
  union {
    perf_event_attr attr_;
    std::byte bytes_[capacity];
  };
};

}  // namespace libprof::inline v1
