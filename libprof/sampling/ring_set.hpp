#pragma once

#include <map>

#include <libprof/ring_buffer.hpp>

#include "libprof/sampling/sampling_events.hpp"

namespace libprof::inline v1 {

/// The rings of opened events, one for each CPU, and a second one if they overwrite. The events
/// must outlive it.
class RingSet {
 public:
  /// Without a `size`, takes the largest up to the plan's that may be locked.
  RingSet(const SamplingEvents& events, std::optional<size_t> size);

  /// Of the rings that take samples, in bytes.
  size_t ring_size() const { return ring_size_; }
  /// Whether that is less than would suit the samples, because of the limit on locked memory.
  bool shrunk() const { return shrunk_; }
  /// Readable when a ring is half full or a task has ended, and from when all have.
  int fd() const { return epoll_.get(); }

  /// Takes in what made `fd` readable, and says whether every task has ended.
  bool check_ended();
  void drain(const RingBuffer::Visitor& visit);
  void drain_overwriting(const RingBuffer::Visitor& visit);

  /// The kernel writes a LOST record only before a later record, and so may still owe one.
  bool may_have_unreported_loss() const;

 private:
  struct Ring {
    RingBuffer buffer;
    bool was_full = false;
  };

  void map_all(const SamplingEvents& events);

  std::map<int, Ring> rings_;  // by CPU
  std::map<int, RingBuffer> overwriting_;
  size_t ring_size_ = 0;
  size_t largest_record_ = 0;
  bool shrunk_ = false;
  Descriptor epoll_;
  size_t watched_ = 0;
  bool ended_ = false;
};

}  // namespace libprof::inline v1
