#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include <libprof/call_stack.hpp>
#include <libprof/export.hpp>
#include <libprof/profile.hpp>

namespace libprof::inline v1 {

/// How much a StackCounter keeps.
struct StackCounterOptions {
  /// About how many bytes the sums may take. Near it, new stacks lose their tags and then their
  /// callers, with a warning. The total stays right.
  size_t memory_limit = size_t{16} << 20;
};

/// A profile of the program's own events, such as cache misses or bytes sent, by the stack and the
/// Tags of the thread that reports each. It needs no perf events, no privileges and no frame
/// pointers, and keeps no descriptor or thread.
///
/// Any thread may call any method at any time. A forked child goes on with a copy of the sums. A
/// counter with static storage is never freed, so threads may use it while the process exits.
class LIBPROF_API StackCounter {
 public:
  /// `unit` is such as "bytes" or "nanoseconds", or empty for a plain count.
  explicit StackCounter(std::string_view name, std::string_view unit = {},
                        const StackCounterOptions& options = {});
  StackCounter(const StackCounter&) = delete;
  StackCounter& operator=(const StackCounter&) = delete;
  ~StackCounter();

  /// Counts one event of this size, under the caller's stack and tags. It waits for no other
  /// thread's call, and allocates only for what is new. A replaced `operator new` may call it.
  void add(uint64_t value = 1) noexcept;
  /// The same under a stack that was taken earlier, such as that of the code which queued a job.
  void add(const CallStack& stack, uint64_t value = 1) noexcept;

  /// The sums so far, with names. It is detailed unless the options say otherwise. Throws as
  /// ProfileBuilder's constructor does.
  Profile snapshot(const ProfileOptions& options = {}) const;

 private:
  class State;
  State* state_;
};

}  // namespace libprof::inline v1
