#include "libprof/base/caller.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libprof/base/fail.hpp"

namespace libprof::inline v1 {
namespace {

/// It takes no lock, not even that of a static's initialisation, which a fork could leave held.
std::atomic<uint64_t>* word_wiped_on_fork() {
  static constinit std::atomic<std::atomic<uint64_t>*> word = nullptr;
  std::atomic<uint64_t>* known = word.load();
  if (known) return known;
  MemoryMap page{page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS};
  if (!page || madvise(page.bytes().data(), page_size(), MADV_WIPEONFORK) != 0) return nullptr;
  if (word.compare_exchange_strong(known,
                                   reinterpret_cast<std::atomic<uint64_t>*>(page.bytes().data())))
    page.release();
  return word.load();
}

}  // namespace

int calling_thread_id() noexcept {
  // The kernel names a thread's clock by the complement of its id, above three bits for the kind.
  clockid_t clock{};
  pthread_getcpuclockid(pthread_self(), &clock);
  return ~(clock >> 3);
}

ForkDetector::ForkDetector() noexcept {
  // Unlike the page, this survives a fork, so a child's generation differs from all its ancestors'.
  static constinit std::atomic<uint64_t> generations = 0;
  std::atomic<uint64_t>* word = word_wiped_on_fork();
  word_ = word;
  generation_ = word ? word->load() : process_id();
  if (generation_ != 0) return;
  const uint64_t next = ++generations;
  if (word->compare_exchange_strong(generation_, next)) generation_ = next;
}

uint64_t ForkDetector::process_id() noexcept { return static_cast<uint64_t>(getpid()); }

void refuse_after_fork(std::string_view what) {
  fail(std::errc::operation_not_permitted,
       "{} cannot be used after a fork; make another in the child", what);
}

void refuse_after_close(std::string_view what) {
  fail(std::errc::bad_file_descriptor,
       "the program has closed the descriptors of {}; make it after closing them", what);
}

}  // namespace libprof::inline v1
