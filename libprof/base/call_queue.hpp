#pragma once

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>

namespace libprof::inline v1 {

/// Keeps pthread_cancel from unwinding a host's thread out of a wait that must come to its end.
class CancellationOff {
 public:
  CancellationOff() noexcept { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &previous_); }
  CancellationOff(const CancellationOff&) = delete;
  CancellationOff& operator=(const CancellationOff&) = delete;
  ~CancellationOff() { pthread_setcancelstate(previous_, nullptr); }

 private:
  int previous_ = 0;
};

/// Calls that threads hand to another one, and wait for. It does not allocate.
class CallQueue {
 public:
  /// Returns once the serving thread has called `function(argument)`, and throws what that throws.
  void call(void (*function)(void*), void* argument);
  /// Makes the calls, in order. Returns true once `close` was called, and false after being idle
  /// for `patience`.
  bool serve(std::optional<std::chrono::milliseconds> patience = {});
  void close();

 private:
  struct Call;

  std::mutex mutex_;
  std::condition_variable arrived_;
  Call* first_ = nullptr;
  Call* last_ = nullptr;
  bool closed_ = false;
};

}  // namespace libprof::inline v1
