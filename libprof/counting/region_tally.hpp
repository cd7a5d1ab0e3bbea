#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <thread>
#include <vector>

namespace libprof::inline v1 {

/// Sums that one thread adds to without a lock or a wait, and that any thread can read whole: a
/// sequence lock, which is odd during an addition.
class Tally {
 public:
  explicit Tally(size_t size) : words_(size) {}

  void add(std::span<const uint64_t> amounts) noexcept {
    const uint64_t sequence = sequence_.load(std::memory_order_relaxed);
    sequence_.store(sequence + 1, std::memory_order_relaxed);
    for (size_t i = 0; i < words_.size(); i++)
      words_[i].store(words_[i].load(std::memory_order_relaxed) + amounts[i],
                      std::memory_order_release);
    sequence_.store(sequence + 2, std::memory_order_release);
  }

  void add_to(std::vector<uint64_t>& sums) const {
    std::vector<uint64_t> copy(words_.size());
    for (;; std::this_thread::yield()) {
      const uint64_t sequence = sequence_.load(std::memory_order_acquire);
      for (size_t i = 0; i < copy.size(); i++) copy[i] = words_[i].load(std::memory_order_acquire);
      if (sequence % 2 == 0 && sequence == sequence_.load(std::memory_order_relaxed)) break;
    }
    sums.resize(copy.size());
    for (size_t i = 0; i < copy.size(); i++) sums[i] += copy[i];
  }

 private:
  std::atomic<uint64_t> sequence_ = 0;
  std::vector<std::atomic<uint64_t>> words_;
};

}  // namespace libprof::inline v1
