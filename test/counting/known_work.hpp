#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <ctime>

namespace libprof::test {

/// The most page faults that a sanitizer adds to a test, for its own memory.
#ifdef __SANITIZE_THREAD__
constexpr double sanitizer_faults = 800;
#else
constexpr double sanitizer_faults = 0;
#endif

/// Memory in which touching each page causes one fault.
class FreshPages {
 public:
  explicit FreshPages(size_t count)
      : size_(count * getpagesize()),
        memory_(mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    madvise(memory_, size_, MADV_NOHUGEPAGE);
  }
  FreshPages(const FreshPages&) = delete;
  FreshPages& operator=(const FreshPages&) = delete;
  ~FreshPages() { munmap(memory_, size_); }

  /// A sanitizer's shadow memory would fault too.
  [[gnu::no_sanitize_address, gnu::no_sanitize_thread]] void touch() const {
    for (size_t at = 0; at < size_; at += getpagesize())
      static_cast<volatile char*>(memory_)[at] = 1;
  }

 private:
  size_t size_;
  void* memory_;
};

/// Uses this much CPU time on the calling thread.
inline void burn(long milliseconds) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000 + time.tv_nsec / 1000;
  };
  for (const long end = now() + milliseconds * 1000; now() < end;) continue;
}

}  // namespace libprof::test
