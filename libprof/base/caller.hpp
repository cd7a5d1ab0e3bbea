#pragma once

// Which thread and which process a call comes from.

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

#include "libprof/base/descriptor.hpp"
#include "libprof/base/sanitizer.hpp"

namespace libprof::inline v1 {

/// As `gettid`, without a system call. A `pthread_t` cannot stand in for it: the C library gives an
/// ended thread's to the next one that starts.
int calling_thread_id() noexcept;

/// Tells a forked child from the process that made this, without a system call.
class ForkDetector {
 public:
  ForkDetector() noexcept;
  bool in_child() const noexcept {
    return (word_ ? word_->load(std::memory_order_relaxed) : process_id()) != generation_;
  }

 private:
  static uint64_t process_id() noexcept;

  /// In a page that the kernel clears in a child. Null before Linux 4.14, where the pid serves.
  const std::atomic<uint64_t>* word_;
  uint64_t generation_;
};

/// The process's one T. It is never destroyed, since threads run on during `exit`. A forked child
/// gets a new one, since a thread that the child lacks may have held the old one's locks.
template <class T>
T& per_process() {
  struct Slot {
    const Slot* inherited;  // for leak checkers to find
    ForkDetector fork{};
    T value{};
  };
  static constinit std::atomic<Slot*> current = nullptr;
  Slot* slot = current.load(std::memory_order_acquire);
  while (!slot || slot->fork.in_child()) {
    auto* fresh = new Slot{slot};
    annotate_release(&current);
    if (current.compare_exchange_strong(slot, fresh))
      slot = fresh;
    else
      delete fresh;
  }
  annotate_acquire(&current);
  return slot->value;
}

/// Leaks an object that a forked child must not destroy. The child has none of the object's
/// threads, and the locks that they held stay locked in it.
template <class T>
void abandon(std::unique_ptr<T> inherited) noexcept {
  annotate_leak(inherited.release());
}

/// `what` is such as "a sampler".
[[noreturn]] void refuse_after_fork(std::string_view what);
/// For an owner whose held descriptors the host has closed.
[[noreturn]] void refuse_after_close(std::string_view what);

}  // namespace libprof::inline v1
