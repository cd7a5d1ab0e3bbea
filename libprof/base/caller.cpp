#include "libprof/base/caller.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libprof/base/fail.hpp"

namespace libprof::inline v1 {

int calling_thread_id() noexcept {
  // The kernel names a thread's clock by the complement of its id, above three bits for the kind.
  clockid_t clock{};
  pthread_getcpuclockid(pthread_self(), &clock);
  return ~(clock >> 3);
}

ForkDetector::ForkDetector()
    : page_(page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS), pid_(getpid()) {
  if (page_ && madvise(page_.bytes().data(), page_size(), MADV_WIPEONFORK) == 0)
    page_.bytes()[0] = std::byte{1};
  else
    page_ = {};
}

bool ForkDetector::in_child() const noexcept {
  return page_ ? page_.bytes()[0] == std::byte{0} : getpid() != pid_;
}

void refuse_after_fork(std::string_view what) {
  fail(std::errc::operation_not_permitted,
       "{} cannot be used after a fork; make another in the child", what);
}

}  // namespace libprof::inline v1
