#include "cli/shared/terminal.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <cstdlib>
#include <cwchar>
#include <iostream>

#include <libprof/error.hpp>

#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

using namespace std::chrono_literals;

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

Progress::Progress(std::string what)
    : what_(std::move(what)),
      next_(std::chrono::steady_clock::now() + 300ms),
      on_terminal_(isatty(STDERR_FILENO)) {}

Progress::~Progress() {
  if (shown_) std::cerr << "\r\x1b[K";
}

void Progress::update(double done) {
  if (!on_terminal_ || std::chrono::steady_clock::now() < next_) return;
  next_ = std::chrono::steady_clock::now() + 100ms;
  shown_ = true;
  std::cerr << fmt::format("\r{}: {:3.0f}%", what_, done * 100);
}

}  // namespace libprof::cli
