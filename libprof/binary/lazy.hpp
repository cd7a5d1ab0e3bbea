#pragma once

#include <atomic>
#include <mutex>

namespace libprof::inline v0 {

/// A value that the first thread to need it fills in, while the others wait.
template <class T>
class Lazy {
 public:
  template <class Fill>
  T& get(Fill&& fill) {
    if (!filled_.load(std::memory_order_acquire)) [[unlikely]] {
      const std::lock_guard lock{mutex_};
      if (!filled_.load(std::memory_order_relaxed)) {
        fill(value_);
        filled_.store(true, std::memory_order_release);
      }
    }
    return value_;
  }

 private:
  std::atomic<bool> filled_ = false;
  std::mutex mutex_;
  T value_{};
};

}  // namespace libprof::inline v0
