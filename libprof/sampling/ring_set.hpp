#pragma once

#include <map>

#include <libprof/ring_buffer.hpp>
#include <libprof/sampler.hpp>

#include "libprof/sampling/sampling_events.hpp"
#include "libprof/tags/tag_watch.hpp"

namespace libprof::inline v1 {

/// Where the ring's `data_head` is mapped.
const uint64_t* head_of(const RingBuffer& ring);
/// Those of a sampler's rings, which last as long as it does.
std::vector<RingHead> ring_heads(const Sampler& sampler);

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
  int fd() const { return events_.epoll().get(); }

  /// Takes in what made `fd` readable, and says whether every task has ended.
  bool check_ended();
  /// Where each ring's `data_head` is mapped.
  std::vector<RingHead> heads() const;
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

  const SamplingEvents& events_;
  std::map<int, Ring> rings_;  // by CPU
  std::map<int, RingBuffer> overwriting_;
  size_t ring_size_ = 0;
  size_t largest_record_ = 0;
  bool shrunk_ = false;
  size_t watched_ = 0;
  bool ended_ = false;
};

}  // namespace libprof::inline v1
