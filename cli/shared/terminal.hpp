#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include <libprof/command.hpp>

namespace libprof::cli {

class Options;

/// --stdio-color and --no-pager.
void add_terminal_flags(Options& options, bool& color, bool& paged);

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
  explicit Progress(std::string what);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Erases the line.
  ~Progress();

  /// `done` is from 0 to 1.
  void update(double done);

 private:
  std::string what_;
  std::chrono::steady_clock::time_point next_;
  bool on_terminal_;
  bool shown_ = false;
};

}  // namespace libprof::cli
