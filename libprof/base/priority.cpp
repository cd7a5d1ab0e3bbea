#include "libprof/base/priority.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <utility>

namespace libprof::inline v1 {
namespace {

constexpr int highest_nice = -20;
constexpr uint64_t shortest_slice = 100'000;  // nanoseconds

// On Linux, these calls concern the calling thread alone.
bool set_own_nice(int nice) { return setpriority(PRIO_PROCESS, 0, nice) == 0; }

bool has_fair_policy() { return (sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) == SCHED_OTHER; }

/// The C library has `sched_setattr` only from glibc 2.41. A `slice` of 0 is the default one.
bool set_fair_attributes(int nice, uint64_t slice) {
  constexpr uint64_t reset_on_fork = 1;
  struct {
    uint32_t size, policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime, deadline, period;
  } attributes{sizeof attributes, SCHED_OTHER, reset_on_fork, nice, 0, slice, 0, 0};
  return syscall(SYS_sched_setattr, 0, &attributes, 0) == 0;
}

}  // namespace

void raise_thread_priority() noexcept {
  static constinit thread_local bool tried = false;
  if (std::exchange(tried, true) || !has_fair_policy()) return;
  if (!set_fair_attributes(highest_nice, 0))
    set_fair_attributes(getpriority(PRIO_PROCESS, 0), shortest_slice);
}

// Only trying tells: capabilities, RLIMIT_NICE, user namespaces and security modules all have a
// say.
bool can_raise_thread_priority() noexcept {
  const int nice = getpriority(PRIO_PROCESS, 0);
  return nice >= 0 && has_fair_policy() && set_own_nice(highest_nice) && set_own_nice(nice);
}

}  // namespace libprof::inline v1
