#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <memory>
#include <span>
#include <vector>

#include <libprof/profile_sample.hpp>
#include <libprof/tags.hpp>

#include "libprof/base/descriptor.hpp"

namespace libprof::inline v1 {

/// Sums by stack and tags, in a hash table that only grows. No method takes a lock, so any thread
/// may call them, also in a forked child.
class StackSums {
 public:
  /// Its first three members never change once it is in the table.
  struct Sum {
    std::vector<uint64_t> frames;
    Tags tags;
    uint64_t hash = 0;
    Sum* next = nullptr;
    std::atomic<uint64_t> samples = 0;
    std::atomic<uint64_t> value = 0;
    std::atomic<bool> overflowed = false;

    void add(uint64_t amount) noexcept;
    Weight weight() const noexcept;
  };

  explicit StackSums(size_t memory_limit);
  StackSums(const StackSums&) = delete;
  StackSums& operator=(const StackSums&) = delete;
  ~StackSums();

  /// Null if it is new, and would take the table past this many bytes.
  Sum* find_or_add(std::span<const uint64_t> frames, const Tags& tags, size_t most_bytes);
  std::vector<const Sum*> all() const;

 private:
  std::span<Sum*> buckets() const;

  MemoryMap buckets_;  // few pages are touched at first
  std::atomic<size_t> bytes_ = 0;
};

}  // namespace libprof::inline v1
