#include "cli/shared/terminal.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <cwchar>
#include <iostream>

#include <libprof/error.hpp>

#include "cli/shared/options.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

constexpr std::chrono::milliseconds progress_interval{300};

std::string pager_command() {
  for (const char* name : {"PERF_PAGER", "PAGER"})
    if (const char* command = std::getenv(name)) return command;
  return "if command -v less >/dev/null; then exec less; else exec cat; fi";
}

}  // namespace

std::string fitted(std::string_view text, size_t columns, bool padded) {
  static const locale_t users = newlocale(LC_CTYPE_MASK, "", nullptr);
  const locale_t before = uselocale(users);
  std::string out;
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t character = 0;
    const size_t size = std::mbrtowc(&character, text.data(), text.size(), &state);
    const bool decoded = size > 0 && size <= text.size();
    const int width = decoded ? wcwidth(character) : -1;
    const size_t used = width > 0 ? width : 1;
    if (used > columns) break;
    columns -= used;
    out += width > 0 ? text.substr(0, size) : "?";
    text.remove_prefix(decoded ? size : 1);
  }
  uselocale(before);
  return padded ? out.append(columns, ' ') : out;
}

std::string clipped(std::string_view text, int fd) {
  winsize window{};
  const bool cuts = ioctl(fd, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
  std::string out;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    line = line.substr(0, line.find_last_not_of(' ') + 1);
    // Only numbers are coloured, and they come first.
    const size_t reset = line.rfind("\x1b[m");
    const std::string_view coloured = line.substr(0, reset == line.npos ? 0 : reset + 3);
    size_t columns = window.ws_col;
    for (size_t at = 0; at < coloured.size() && columns > 0; at++)
      if (coloured[at] == '\x1b')
        at = coloured.find('m', at);
      else
        columns--;
    out += coloured;
    line.remove_prefix(coloured.size());
    out += cuts ? fitted(line, columns) : std::string{line};
    out += '\n';
  }
  return out;
}

void add_terminal_flags(Options& options, bool& color, bool& paged) {
  constexpr const char* choices = "always|never|auto";
  options.add("stdio-color", Option::Value::next_if_any, choices,
              "Use colours, or do not. The default is auto: on a terminal.",
              [&color](const auto& given) {
                const std::string when = to_choice(given.value_or("always"), choices);
                color = when == "auto" ? wants_color(STDOUT_FILENO) : when == "always";
              });
  add_pager_flag(options, paged);
}

void add_pager_flag(Options& options, bool& paged) {
  options.flag("no-pager", "On a terminal, print without a pager.", paged, false);
}

Pager::Pager(bool wanted) {
  const std::string command = pager_command();
  int ends[2];
  if (!wanted || !isatty(STDOUT_FILENO) || command.empty() || pipe2(ends, O_CLOEXEC) != 0) return;
  setenv("LESS", "FRSX", 0);
  pager_.emplace(std::vector<std::string>{"/bin/sh", "-c", command},
                 CommandOptions{.input = ends[0]});
  pager_->start();
  // The pager has the terminal now: the tool must outlive it, or the shell's prompt would cut in.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  std::cout.flush();
  terminal_ = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  dup2(ends[1], STDOUT_FILENO);
  close(ends[0]);
  close(ends[1]);
}

Pager::~Pager() {
  if (!pager_) return;
  // The user may have left the pager early, which is no failure.
  std::cout.flush().clear();
  std::clearerr(stdout);
  dup2(terminal_, STDOUT_FILENO);
  close(terminal_);
  try {
    pager_->wait();
  } catch (const Error& error) {
    warn(error.what());
  }
}

Progress::Progress(bool wanted) {
  if (wanted && isatty(STDERR_FILENO)) due_ = Clock::now() + progress_interval;
}

Progress::~Progress() {
  if (shown_) std::cerr << "\r\x1b[K";
}

void Progress::show(const std::function<std::string()>& text) {
  if (due_ == Clock::time_point::max() || Clock::now() < due_) return;
  due_ = Clock::now() + progress_interval;
  if (const pid_t foreground = tcgetpgrp(STDERR_FILENO); foreground > 0 && foreground != getpgrp())
    return;
  // The cursor goes back to the start, so that what a command prints replaces the line.
  std::cerr << "\r" + text() + "\x1b[K\r";
  shown_ = true;
}

void Progress::show_reading(double done) {
  show([done] { return fmt::format("Reading samples: {:3.0f}%", done * 100); });
}

}  // namespace libprof::cli
