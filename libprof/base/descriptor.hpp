#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace libprof::inline v1 {

/// Owns a file descriptor, or nothing. In a thread whose descriptor table is not the creator's, the
/// same number means another file, so there `get` returns -1 and the destructor closes nothing.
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

  /// Call this for a descriptor that stays open after the library returns to the host, which may
  /// close it and reuse its number. From then on, `get` detects that and returns -1, and the
  /// destructor leaves the host's file open. Each check costs a system call.
  void hold() noexcept;
  /// Like `hold`, but also moves the descriptor to a high number, which a host that closes all its
  /// descriptors will not soon reuse. Returns false if no such number is free.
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
