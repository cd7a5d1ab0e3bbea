#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace libprof::inline v1 {

/// Owns a file descriptor, or nothing. To a thread with another table of descriptors than its
/// maker's, the number means another file: there it is -1, and is not closed.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) noexcept;
  Descriptor(Descriptor&& other) noexcept : own_(std::exchange(other.own_, {})) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(own_, other.own_);
    return *this;
  }
  /// Leaves errno as it was.
  ~Descriptor();

  /// For one that outlasts the host's call into the library. The host may close it, and give its
  /// number to a file of its own. From now on that is noticed, at the cost of a system call in
  /// `get`, which then gives -1, and in the destructor, which leaves that file alone.
  void hold() noexcept;
  /// Holds it under a number that a host which closes everything does not soon reach again. False
  /// if none is free.
  bool hold_out_of_reach() noexcept;

  int get() const noexcept;
  /// Without any check.
  int number() const noexcept { return own_.fd; }
  /// The part of `get`'s check that takes no system call: whether the library has since been given
  /// the same number for something else.
  bool is_superseded() const noexcept;
  int release() noexcept;
  /// Whether it was opened, whatever became of it.
  explicit operator bool() const noexcept { return own_.fd >= 0; }

 private:
  struct Ownership {
    int fd = -1;
    uint32_t table = 0;
    uint32_t serial = 0;    // 0 unless it is held
    uint32_t identity = 0;  // of the inode, for a file that bears no mark
  };

  Ownership own_;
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
