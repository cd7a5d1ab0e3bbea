#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include <libprof/command.hpp>

namespace libprof::cli {

class Options;

/// --stdio-color and --no-pager.
void add_terminal_flags(Options& options, bool& color, bool& paged);
void add_pager_flag(Options& options, bool& paged);

/// Untrusted text in at most this many columns of a terminal, and with `padded` in exactly as many.
/// What the locale cannot print becomes '?'.
std::string fitted(std::string_view text, size_t columns, bool padded = false);

/// Lines of text without their trailing spaces and, if `fd` is a terminal, cut to its width. They
/// may have colours.
std::string clipped(std::string_view text, int fd);

/// While it lives, standard output goes through $PERF_PAGER, $PAGER or less, if it is a terminal.
class Pager {
 public:
  explicit Pager(bool wanted);
  Pager(const Pager&) = delete;
  Pager& operator=(const Pager&) = delete;
  /// Waits until the user has left the pager.
  ~Pager();

 private:
  std::optional<Command> pager_;
  int terminal_ = -1;
};

/// A line on standard error, if that is a terminal, for work that turns out to be long.
class Progress {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Progress(bool wanted = true);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Erases the line.
  ~Progress();

  /// Before this, `show` does nothing.
  Clock::time_point due() const { return due_; }
  void show(const std::function<std::string()>& text);
  /// Of a recording. `done` is from 0 to 1.
  void show_reading(double done);

 private:
  Clock::time_point due_ = Clock::time_point::max();
  bool shown_ = false;
};

}  // namespace libprof::cli
