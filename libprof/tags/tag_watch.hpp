#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <libprof/tags.hpp>

namespace libprof::inline v1 {

struct TagRegistry;

/// The `data_head` of a ring buffer, which the kernel advances with every record.
struct RingHead {
  int cpu;  // -1 for a ring that follows a thread
  const uint64_t* position;
};

/// Tells which tags a thread of this process had when it was sampled. The kernel's samples cannot
/// carry them, so the two are joined by their times on CLOCK_MONOTONIC; thread_tags.hpp says how.
class TagWatch {
 public:
  /// Make it before sampling begins. The rings must stay mapped for as long as it lives.
  explicit TagWatch(std::vector<RingHead> rings);
  TagWatch(const TagWatch&) = delete;
  TagWatch& operator=(const TagWatch&) = delete;
  ~TagWatch();

  /// For the time of a record in one of the rings, or a time at which the thread was switched out.
  /// Nothing if they had to be forgotten, to bound memory.
  std::optional<Tags> at(int tid, uint64_t time) const;
  /// No earlier time will be asked for.
  void forget_before(uint64_t time);

 private:
  void publish_rings();

  TagRegistry& registry_;
  const std::vector<RingHead> rings_;
  uint64_t horizon_ = 0;
};

}  // namespace libprof::inline v1
