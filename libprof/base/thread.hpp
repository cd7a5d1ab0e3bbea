#pragma once

#include <functional>
#include <memory>
#include <thread>

namespace libprof::inline v1 {

/// One of the library's own threads, or none. Destroying it joins it. In a forked child, which does
/// not have the thread, joining does nothing.
class LibraryThread {
 public:
  LibraryThread() noexcept;
  LibraryThread(LibraryThread&& other) noexcept;
  LibraryThread& operator=(LibraryThread other) noexcept;
  ~LibraryThread();

  bool joinable() const noexcept { return state_ != nullptr; }
  void join() noexcept;
  bool is_calling_thread() const noexcept;

 private:
  friend LibraryThread start_thread(const char* name, std::function<void()> body);

  struct State;
  std::unique_ptr<State> state_;
};

/// Starts a thread that stays out of the host's way. It blocks every signal, so that the host's
/// handlers never run on it; has a stack of 8 MiB, whatever the host's default; inherits no events
/// that were opened while the library had a thread; and does not keep the process alive once the
/// host's threads have ended. It has the caller's CPUs and table of descriptors.
///
/// `name` starts with "libprof-" and has at most 15 characters. `body` must not throw.
LibraryThread start_thread(const char* name, std::function<void()> body);

/// While the result lives, the library has a thread, so those that it starts later inherit no
/// events that are opened on the host from now on.
std::shared_ptr<void> prepare_to_start_threads();

/// How many CPUs the calling thread may run on.
unsigned usable_cpu_count();

}  // namespace libprof::inline v1
