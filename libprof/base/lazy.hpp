#pragma once

#include <mutex>
#include <optional>

namespace libprof::inline v0 {

/// A value that the first thread to need it makes. If making it throws, the next use tries again,
/// which std::call_once does not survive in every C library.
template <class T>
class Lazy {
 public:
  template <class Make>
  const T& get(Make&& make) const {
    const std::lock_guard lock{mutex_};
    if (!value_) value_.emplace(make());
    return *value_;
  }

  /// Only before the object is shared.
  void set(T value) { value_.emplace(std::move(value)); }

 private:
  mutable std::mutex mutex_;
  mutable std::optional<T> value_;
};

}  // namespace libprof::inline v0
