#include "cli/shared/download_progress.hpp"

#include <fmt/core.h>

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>

#include <libprof/text.hpp>

#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

/// A tool that runs a command blocks these signals, and looks for them only between its steps.
bool is_asked_to_stop() {
  sigset_t pending;
  return sigpending(&pending) == 0 &&
         (sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1 ||
          sigismember(&pending, SIGHUP) == 1);
}

std::string download_text(const DownloadProgress& progress) {
  const auto mebibytes = [](uint64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
  std::string state = "waiting for the debuginfod server";
  if (progress.received) state = fmt::format("{:.1f} MiB", mebibytes(progress.received));
  if (progress.size) state += fmt::format(" of {:.1f}", mebibytes(progress.size));
  return fmt::format("downloading for {}: {} (Ctrl-C stops it; DEBUGINFOD_URLS= turns it off)",
                     printable(progress.binary), state);
}

/// Prints on a thread of its own, since a profiler's threads do not share the tool's descriptors.
class DownloadPrinter {
 public:
  DownloadPrinter() {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    thread_ = std::thread{[this] { print(); }};
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
  DownloadPrinter(const DownloadPrinter&) = delete;
  DownloadPrinter& operator=(const DownloadPrinter&) = delete;
  ~DownloadPrinter() {
    {
      const std::lock_guard lock{mutex_};
      closing_ = true;
    }
    changed_.notify_one();
    thread_.join();
  }

  void show(const DownloadProgress& progress) {
    const std::lock_guard lock{mutex_};
    const auto now = std::chrono::steady_clock::now();
    if (progress.seconds < 1 || now < due_) return;
    due_ = now + std::chrono::seconds{5};
    line_ = download_text(progress);
    changed_.notify_one();
  }

 private:
  void print() {
    for (std::unique_lock lock{mutex_}; !closing_;)
      if (line_.empty())
        changed_.wait(lock);
      else
        warn(std::exchange(line_, {}));
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string line_;
  std::chrono::steady_clock::time_point due_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace

void show_downloads(SymbolOptions& symbols) {
  if (const char* servers = std::getenv("DEBUGINFOD_URLS"); !servers || !*servers) return;
  static DownloadPrinter printer;
  symbols.on_download = [](const DownloadProgress& progress) {
    printer.show(progress);
    return !is_asked_to_stop();
  };
}

}  // namespace libprof::cli
