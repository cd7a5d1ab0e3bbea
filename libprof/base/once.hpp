#pragma once

#include <atomic>
#include <cstdint>

namespace libprof::inline v1 {

/// As std::call_once, which makes a system call each time that it runs something.
class Once {
 public:
  template <class Action>
  void run(Action&& action) {
    if (state_.load(std::memory_order_acquire) == done) [[likely]]
      return;
    if (!claim()) return;
    try {
      action();
    } catch (...) {
      release(fresh);
      throw;
    }
    release(done);
  }

 private:
  enum State : uint32_t { fresh, running, awaited, done };

  /// Waits for another thread that has claimed it, and returns false if that succeeded.
  bool claim() {
    for (State seen = fresh; !state_.compare_exchange_strong(seen, running); seen = fresh) {
      if (seen == done) return false;
      if (seen == awaited || state_.compare_exchange_strong(seen, awaited)) state_.wait(awaited);
    }
    return true;
  }

  void release(State next) {
    if (state_.exchange(next) == awaited) state_.notify_all();
  }

  std::atomic<State> state_ = fresh;
};

}  // namespace libprof::inline v1
