#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include <libprof/export.hpp>

namespace libprof::inline v1 {

/// How a RingBuffer is mapped.
struct RingBufferOptions {
  /// The room for records in bytes, rounded up to a power of two of pages. At most 1 GiB.
  size_t size = size_t{512} << 10;
  /// The kernel writes over the oldest records where it would drop the newest. The event needs
  /// `write_backward`.
  bool overwrite = false;
};

/// The memory into which the kernel writes an event's records, for a descriptor that the caller
/// opened. A Decoder gives the bytes their meaning.
///
/// One thread at a time may use it. A forked child has no copy of the memory: there, everything but
/// the destructor throws.
class LIBPROF_API RingBuffer {
 public:
  /// Gets one whole record, whose bytes last until it returns.
  using Visitor = std::function<void(std::span<const std::byte>)>;

  /// Maps the ring of the event `fd`, which stays the caller's and must outlive this object. Throws
  /// if the kernel refuses: with `operation_not_permitted` at the limit of locked memory.
  explicit RingBuffer(int fd, const RingBufferOptions& options = {});
  RingBuffer(RingBuffer&& other) noexcept;
  RingBuffer& operator=(RingBuffer&& other) noexcept;
  ~RingBuffer();

  int fd() const noexcept;
  /// The room for records, in bytes.
  size_t size() const noexcept;

  /// Sends the records of another event on the same CPU, or the same thread, here as well. Throws
  /// if the kernel refuses.
  void add_event(int fd);

  /// Visits the records that have arrived since the last call, oldest first, and returns how many.
  /// They are read in place; only one that wraps around the ring's end is copied. If `visit`
  /// throws, the next call starts after the record that it got.
  ///
  /// An overwriting ring gives those that are still there. It is paused while they are copied out,
  /// and the kernel counts what falls in that moment as lost.
  size_t drain(const Visitor& visit);

 private:
  friend struct StateAccess;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace libprof::inline v1
