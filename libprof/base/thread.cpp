#include "libprof/base/thread.hpp"

#include <pthread.h>
#include <sched.h>

#include <csignal>

#include "libprof/base/fail.hpp"

namespace libprof::inline v1 {
namespace {

class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

}  // namespace

std::thread start_thread(const char* name, std::function<void()> body) {
  const BlockedSignals blocked;  // a thread starts with its creator's mask
  try {
    std::thread thread{[name, run = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      run();
    }};
    // Events that are opened next leave it out by its name, and it may not have run by then.
    pthread_setname_np(thread.native_handle(), name);
    return thread;
  } catch (const std::system_error& error) {
    throw Error(error.code(), str_format("cannot start the thread {}: {}; check 'ulimit -u'", name,
                                         error.code().message()));
  }
}

unsigned usable_cpu_count() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return std::thread::hardware_concurrency();
  return static_cast<unsigned>(CPU_COUNT(&set));
}

}  // namespace libprof::inline v1
