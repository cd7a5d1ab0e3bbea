#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace libprof::inline v1 {

/// Owns a file descriptor, or nothing.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  /// Leaves errno as it was.
  ~Descriptor();

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// Owns a range from mmap, or nothing. Not for files that others may shorten: reading past their
/// new end raises SIGBUS.
class MemoryMap {
 public:
  MemoryMap() = default;
  /// Empty, with errno set, if mmap fails.
  MemoryMap(size_t size, int protection, int flags, int fd = -1, uint64_t offset = 0);
  MemoryMap(MemoryMap&& other) noexcept : bytes_(other.release()) {}
  MemoryMap& operator=(MemoryMap other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryMap();

  std::span<std::byte> bytes() const { return bytes_; }
  /// Gives the range up without unmapping it, as a forked child must with one that it did not get.
  std::span<std::byte> release() { return std::exchange(bytes_, {}); }
  explicit operator bool() const { return !bytes_.empty(); }

 private:
  std::span<std::byte> bytes_;
};

size_t page_size();

}  // namespace libprof::inline v1
