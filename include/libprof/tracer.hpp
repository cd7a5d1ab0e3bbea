#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <libprof/command.hpp>
#include <libprof/export.hpp>
#include <libprof/target.hpp>
#include <libprof/warning.hpp>

namespace libprof::inline v1 {

struct CallFacts;

/// One argument of a system call. A plain value.
struct SystemCallArgument {
  /// As in the kernel's prototype.
  std::string name;
  /// Its register, sign-extended if its type is signed.
  uint64_t value = 0;
  /// Decoded and safe to print, such as `RDONLY|CLOEXEC`, `3</etc/hosts>` or `{ tv_sec: 1 }`.
  std::string text;
  /// The untrusted bytes of a string, of a buffer's start, or of a descriptor's path.
  std::optional<std::string> data;
};

/// How a system call is printed.
struct SystemCallStyle {
  /// One JSON object in place of perf's text.
  bool json = false;
  /// Times on CLOCK_MONOTONIC, and not since the first call. JSON always has these.
  bool absolute_time = false;
  bool comm = true;
};

/// A system call of a traced thread. It is a view that lasts until the visitor returns.
class LIBPROF_API SystemCall {
 public:
  enum class State {
    returned,
    /// By a signal. The kernel then repeats it, or fails it with EINTR.
    interrupted,
    /// It has lasted `TracerOptions::blocked_after`, and will be reported again.
    blocked,
    /// Its thread ended inside it, as with `exit`, or tracing did.
    unfinished,
  };

  State state() const noexcept;
  /// Such as "openat", or "syscall_999" for a number that has no known name.
  std::string_view name() const noexcept;
  /// What its number is a number of: "x86-64", "i386", "x32", "arm64" or "arm".
  std::string_view abi() const noexcept;
  int number() const noexcept;
  /// In the tracer's pid namespace.
  int pid() const noexcept;
  int tid() const noexcept;
  /// The thread's untrusted name when the call began.
  std::string_view comm() const noexcept;

  /// When it began, in nanoseconds of CLOCK_MONOTONIC. Nothing if that was before tracing did, or
  /// if seccomp refused it.
  std::optional<uint64_t> time() const noexcept;
  /// Nothing unless both its start and its return were seen.
  std::optional<std::chrono::nanoseconds> duration() const noexcept;
  /// As the kernel gives it: a failure is a negated error. Nothing if it has not returned.
  std::optional<int64_t> result() const noexcept;
  /// The errno of a failure, the kernel's reason for an interruption, or 0.
  int error() const noexcept;
  /// Without those that this use of the call ignores, as `mode` is without O_CREAT.
  std::vector<SystemCallArgument> arguments() const;

  /// Appends one line, with its line end.
  void append_to(std::string& out, const SystemCallStyle& style = {}) const;

 private:
  friend struct CallFacts;
  explicit SystemCall(const CallFacts& facts) : facts_(&facts) {}
  const CallFacts* facts_;
};

/// Which calls a Tracer reports, and how much of them.
struct TracerOptions {
  /// Comma-separated lists of names and globs, such as "open*,close". The rest of a list after a
  /// `!` is left out. If nothing is named but that, every other call is traced.
  std::vector<std::string> calls{};
  /// Whether calls are visited. Without this only `summarize` is of use, and tracing costs least.
  bool report = true;
  /// Adds the calls up for `Tracer::summary`, whatever the next two options hide.
  bool summarize = false;
  bool only_failures = false;
  std::optional<std::chrono::nanoseconds> longer_than{};
  /// Also reports a call once it has lasted this long, so that a hang shows.
  std::optional<std::chrono::nanoseconds> blocked_after{};
  /// Processes to leave out. A system-wide tracer always leaves its own out.
  std::vector<int> ignored_pids{};
  /// How many bytes of a buffer are copied, at most 4,096. Paths are always whole.
  size_t max_buffer_bytes = 32;
  /// The room for calls that wait to be visited, rounded up to a power of two of pages. At most
  /// 1 GiB. By default it is 16 MiB, in which about 100,000 calls fit.
  std::optional<size_t> ring_size{};
  /// Without BPF, memory and descriptors cannot be read: pointers are shown as addresses.
  bool use_bpf = true;
};

/// The returns of one system call.
struct SystemCallStatistics {
  std::string name;
  std::string abi;
  uint64_t calls = 0;
  /// How often each error was the result.
  std::map<int, uint64_t> errors;
  std::chrono::nanoseconds total{};
  std::chrono::nanoseconds min{};
  std::chrono::nanoseconds max{};
  /// The standard deviation of one call's duration.
  std::chrono::nanoseconds deviation{};
};

/// The system calls of one thread, added up.
struct TracedThread {
  int pid = 0;
  int tid = 0;
  /// Its last name, which is untrusted.
  std::string comm;
  /// The most time first.
  std::vector<SystemCallStatistics> calls;
};

/// How a TraceSummary is printed.
struct TraceSummaryStyle {
  bool json = false;
  bool by_thread = true;
  /// Lists each call's errors. JSON always does.
  bool errors = false;
  /// The most rows of a table.
  std::optional<size_t> max_rows{};
};

/// What a tracer has and has not seen so far.
struct TraceSummary {
  /// The busiest last. Both are empty without `TracerOptions::summarize`.
  std::vector<TracedThread> threads;
  std::vector<SystemCallStatistics> total;
  /// Calls that were not visited because they found the ring full.
  uint64_t lost = 0;
  /// For the user: each names something that is missing, its cause and the way out. Later
  /// summaries only add to them.
  Warnings warnings;
};

/// perf's tables, or one line of JSON.
LIBPROF_API std::string to_string(const TraceSummary& summary, const TraceSummaryStyle& style = {});

/// Traces the system calls of a target, from its construction on; a command, from its `execve` on.
/// Each thread's calls come in order, and those of different threads in the order of their returns.
///
/// For one thread at a time. In a forked child, only the destructor may be called. While one is
/// constructed, libbpf's process-wide print function is turned off. Its methods throw if the kernel
/// refuses a call, and what a visitor throws.
class LIBPROF_API Tracer {
 public:
  /// It must not call the tracer. If it throws, the next call goes on after that system call.
  using Visitor = std::function<void(const SystemCall&)>;

  /// Uses BPF, or else the system-call tracepoints, with a warning in `summary`. Throws, with what
  /// is needed, if it may use neither; also for an unknown call and a target that does not exist.
  explicit Tracer(const Target& target, const TracerOptions& options = {});
  Tracer(Tracer&& other) noexcept;
  Tracer& operator=(Tracer&& other) noexcept;
  ~Tracer();

  bool uses_bpf() const noexcept;

  /// Visits the calls that have arrived, without waiting, and returns how many.
  size_t drain(const Visitor& visit);
  /// Waits until the ring is filling up, a signal comes or `timeout` has passed, and then drains.
  size_t poll(std::chrono::milliseconds timeout, const Visitor& visit);
  /// Readable when the ring is filling up. Call `drain` then, and also every 10 ms or so.
  int fd() const noexcept;
  /// Ends tracing for good. Visits what has arrived, and then the calls that are unfinished.
  size_t finish(const Visitor& visit);

  /// Starts the command that is this tracer's target, visits its calls until it ends, and
  /// finishes. Throws as `Command::start` and `Command::wait` do.
  CommandResult run(Command& command, const Visitor& visit);

  /// Reads all that the kernel has added up, so call it now and then, not for each call.
  TraceSummary summary() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace libprof::inline v1
