#include "libprof/base/call_queue.hpp"

#include <utility>

namespace libprof::inline v1 {

struct CallQueue::Call {
  void (*function)(void*);
  void* argument;
  Call* next = nullptr;
  bool done = false;
  std::exception_ptr failure{};
  std::condition_variable returned{};
};

void CallQueue::call(void (*function)(void*), void* argument) {
  const CancellationOff uncancelled;
  Call call{function, argument};
  std::unique_lock lock{mutex_};
  (first_ ? last_->next : first_) = &call;
  last_ = &call;  // NOLINT(clang-analyzer-core.StackAddressEscape): it leaves the queue first
  arrived_.notify_one();
  call.returned.wait(lock, [&] { return call.done; });
  if (call.failure) std::rethrow_exception(call.failure);
}

bool CallQueue::serve(std::optional<std::chrono::milliseconds> patience) {
  const auto is_needed = [this] { return first_ || closed_; };
  for (std::unique_lock lock{mutex_};;) {
    if (!patience)
      arrived_.wait(lock, is_needed);
    else if (!arrived_.wait_for(lock, *patience, is_needed))
      return false;
    if (!first_) return true;
    Call& call = *std::exchange(first_, first_->next);
    if (!first_) last_ = nullptr;
    lock.unlock();
    try {
      call.function(call.argument);
    } catch (...) {
      call.failure = std::current_exception();
    }
    lock.lock();
    call.done = true;
    call.returned.notify_one();
  }
}

void CallQueue::close() {
  const std::lock_guard lock{mutex_};
  closed_ = true;
  arrived_.notify_one();
}

}  // namespace libprof::inline v1
