#pragma once

// Which thread and which process a call comes from.

#include <string_view>

#include "libprof/base/descriptor.hpp"

namespace libprof::inline v1 {

/// As `gettid`, without a system call. A `pthread_t` cannot stand in for it: the C library gives an
/// ended thread's to the next one that starts.
int calling_thread_id() noexcept;

/// Tells a forked child from the process that made this, without a system call.
class ForkDetector {
 public:
  ForkDetector();
  bool in_child() const noexcept;

 private:
  MemoryMap page_;  // which the kernel clears in a child
  int pid_;
};

/// `what` is such as "a sampler".
[[noreturn]] void refuse_after_fork(std::string_view what);

}  // namespace libprof::inline v1
