#pragma once

#include <chrono>
#include <initializer_list>
#include <optional>
#include <vector>

#include <libprof/command.hpp>
#include <libprof/target.hpp>

namespace libprof::cli {

/// Decides how long a tool observes: until its command ends, its target ends, or it is told to stop
/// by SIGINT, SIGTERM or SIGHUP. It also raises the tool's limit on open files.
///
/// A stop signal lets a command end first, so that all of it is observed: Ctrl-C has reached it
/// anyway, and any other makes the tool send it SIGTERM. Further signals escalate to SIGKILL.
///
/// Make it before any thread, command or output, so that it is destroyed after them: a tool that
/// was told to stop then dies of that signal, as perf does and shells expect.
class Supervisor {
 public:
  using Clock = std::chrono::steady_clock;

  struct Wake {
    /// There is nothing more to observe.
    bool finished = false;
    /// One of the tool's own signals, or 0.
    int signal = 0;
  };

  /// `own_signals`, such as SIGUSR2, are reported by `wait`.
  explicit Supervisor(std::initializer_list<int> own_signals = {});
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();

  /// Gives a command the descriptor limit and the signal mask that the tool started with.
  const CommandOptions& command_options() const { return command_options_; }

  /// Says what `wait` waits for: the command, which must outlive the waits, or if that is null, the
  /// target's processes or threads.
  void watch(Command* command, const Target& target);

  /// Sleeps until observing is finished, a signal arrives, one of `fds` is readable (-1 is
  /// ignored), or the deadline passes. It may also return early.
  Wake wait(const std::vector<int>& fds = {}, std::optional<Clock::time_point> deadline = {});

  /// Ends the command, if it still runs, with SIGTERM and waits for it. Gives the tool's exit
  /// status: the command's own, or 0 if there is none or this call ended it.
  int finish();

  /// Whether the tool has been told to stop.
  bool interrupted() const { return stop_signal_ != 0; }

 private:
  struct Task {
    int id;
    int pidfd;
  };

  int take_signals();
  bool finished();
  void forget_tasks();

  CommandOptions command_options_;
  int signals_ = -1;
  int stop_signal_ = 0;
  int stop_requests_ = 0;
  Command* command_ = nullptr;
  bool watches_tasks_ = false;
  std::vector<Task> tasks_;
};

}  // namespace libprof::cli
