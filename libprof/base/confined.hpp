#pragma once

#include "libprof/base/caller.hpp"
#include "libprof/base/worker.hpp"

namespace libprof::inline v1 {

/// A T that is made, used and destroyed on a worker with a private table of descriptors. Whatever
/// it and its threads open takes nothing from the host's limit, cannot be closed by the host, and
/// does not reach the host's children. Without `table` it has none of that protection.
template <class T>
class Confined {
 public:
  template <class... Arguments>
  Confined(const char* name, std::optional<Worker::PrivateTable> table, Arguments&&... arguments)
      : worker_(name, table), value_(worker_.run([&] {
          return std::make_unique<T>(std::forward<Arguments>(arguments)...);
        })) {}
  Confined(const Confined&) = delete;
  Confined& operator=(const Confined&) = delete;
  ~Confined() {
    if (worker_.in_forked_child())
      abandon(std::move(value_));
    else
      worker_.run([this] { value_.reset(); });
  }

  /// Waits for `function(T&)`, and returns or throws what it does. Not in a forked child.
  template <class Function>
  auto run(const Function& function) const {
    return worker_.run([&] { return function(*value_); });
  }
  /// For what involves no descriptor, and is safe on any thread.
  const T& unconfined() const { return *value_; }

 private:
  Worker worker_;
  std::unique_ptr<T> value_;
};

}  // namespace libprof::inline v1
