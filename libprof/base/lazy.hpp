#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <type_traits>

namespace libprof::inline v0 {

/// A value that the first thread to need it makes. If making it throws, the next use tries again,
/// which std::call_once does not survive in every C library.
template <class T>
class Lazy {
 public:
  /// `make` returns the value or, for one that must not move, fills in the `T&` that it is given.
  template <class Make>
  const T& get(Make&& make) const {
    if (made_.load(std::memory_order_acquire)) [[likely]]
      return *value_;
    const std::lock_guard lock{mutex_};
    if (made_.load(std::memory_order_relaxed)) return *value_;
    if constexpr (std::is_invocable_v<Make>)
      value_.emplace(make());
    else
      make(value_.emplace());
    made_.store(true, std::memory_order_release);
    return *value_;
  }

  /// Only before the object is shared.
  void set(T value) {
    value_.emplace(std::move(value));
    made_ = true;
  }

 private:
  mutable std::atomic<bool> made_ = false;
  mutable std::mutex mutex_;
  mutable std::optional<T> value_;
};

}  // namespace libprof::inline v0
