#include "cli/shared/supervisor.hpp"

#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <exception>
#include <system_error>

namespace libprof::cli {
namespace {

/// How often tasks that have no pidfd are looked for.
constexpr std::chrono::milliseconds task_check_interval{50};

bool is_stop_signal(int number) {
  return number == SIGINT || number == SIGTERM || number == SIGHUP;
}

bool is_ignored(int number) {
  struct sigaction action{};
  return sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

}  // namespace

Supervisor::Supervisor(std::initializer_list<int> own_signals) {
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    command_options_.descriptor_limit = limit.rlim_cur;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
  std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, children cannot be waited for

  // A script's background job has SIGINT ignored, and is still stopped with it. nohup means it.
  std::vector<int> numbers = {SIGINT, SIGTERM, SIGCHLD};
  if (!is_ignored(SIGHUP)) numbers.push_back(SIGHUP);
  numbers.insert(numbers.end(), own_signals);
  sigset_t set, before;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  sigprocmask(SIG_BLOCK, &set, &before);
  for (const int number : numbers)
    if (!sigismember(&before, number)) command_options_.unblocked_signals.push_back(number);
  signals_ = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
  if (signals_ < 0) throw std::system_error{errno, std::generic_category(), "cannot watch signals"};
}

Supervisor::~Supervisor() {
  command_ = nullptr;
  take_signals();
  forget_tasks();
  close(signals_);
  if (!stop_signal_ || std::uncaught_exceptions()) return;
  std::fflush(nullptr);
  std::signal(stop_signal_, SIG_DFL);
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, stop_signal_);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  raise(stop_signal_);
}

void Supervisor::forget_tasks() {
  for (const Task& task : tasks_)
    if (task.pidfd >= 0) close(task.pidfd);
  tasks_.clear();
}

void Supervisor::watch(Command* command, const Target& target) {
  forget_tasks();
  command_ = command;
  watches_tasks_ = !command && !target.ids().empty();
  if (!watches_tasks_) return;
  const bool threads = target.kind() == Target::Kind::threads;
  constexpr int pidfd_thread = 0200;  // since Linux 6.9
  for (const int id : target.ids())
    tasks_.push_back(
        {id, static_cast<int>(syscall(SYS_pidfd_open, id, threads ? pidfd_thread : 0))});
}

int Supervisor::take_signals() {
  for (signalfd_siginfo info{}; read(signals_, &info, sizeof info) == sizeof info;) {
    const int number = static_cast<int>(info.ssi_signo);
    if (number == SIGCHLD) continue;
    if (!is_stop_signal(number)) return number;
    stop_signal_ = number;
    const bool from_terminal = info.ssi_code == SI_KERNEL && number == SIGINT;
    if (stop_requests_ == 0 && from_terminal) {
      stop_requests_ = 1;
      continue;
    }
    if (command_) command_->send_signal(stop_requests_ < 2 ? SIGTERM : SIGKILL);
    stop_requests_ = 2;
  }
  return 0;
}

bool Supervisor::finished() {
  if (command_) return command_->try_wait().has_value();
  std::erase_if(tasks_, [](const Task& task) {
    if (task.pidfd < 0) return kill(task.id, 0) != 0 && errno == ESRCH;
    pollfd ended{.fd = task.pidfd, .events = POLLIN};
    return poll(&ended, 1, 0) > 0 && close(task.pidfd) == 0;
  });
  return interrupted() || (watches_tasks_ && tasks_.empty());
}

Supervisor::Wake Supervisor::wait(const std::vector<int>& fds,
                                  std::optional<Clock::time_point> deadline) {
  if (finished()) return {.finished = true};
  std::vector<pollfd> watched = {{.fd = signals_, .events = POLLIN}};
  for (const int fd : fds) watched.push_back({.fd = fd, .events = POLLIN});
  for (const Task& task : tasks_) {
    watched.push_back({.fd = task.pidfd, .events = POLLIN});
    if (task.pidfd < 0)
      deadline =
          std::min(deadline.value_or(Clock::time_point::max()), Clock::now() + task_check_interval);
  }
  timespec timeout{};
  if (deadline) {
    const int64_t left = std::max(std::chrono::nanoseconds{*deadline - Clock::now()}.count(), 0L);
    timeout = {.tv_sec = left / 1'000'000'000, .tv_nsec = left % 1'000'000'000};
  }
  ppoll(watched.data(), watched.size(), deadline ? &timeout : nullptr, nullptr);
  const int signal = take_signals();
  return {.finished = finished(), .signal = signal};
}

int Supervisor::finish() {
  if (!command_) return 0;
  if (const auto result = command_->try_wait()) return result->status;
  command_->send_signal(SIGTERM);
  stop_requests_ = 2;
  while (!wait().finished) continue;
  return 0;
}

}  // namespace libprof::cli
