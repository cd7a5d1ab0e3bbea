#pragma once

#include <sys/types.h>
#include <termios.h>

#include <string>
#include <vector>

namespace libprof::cli {

/// The terminal on standard input and output, taken over by a tool. It is put back however the tool
/// ends: a small child process waits for that, since SIGKILL leaves the tool no say.
///
/// Make it before any thread or command.
class Screen {
 public:
  struct Size {
    size_t rows;
    size_t columns;
  };

  static bool is_available();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  /// Switches to a blank screen on which keys come at once and unechoed. Both may be repeated.
  void enter();
  void leave();
  /// Leaves, stops the tool as SIGTSTP would, and enters again when it is continued.
  void suspend();

  static Size size();
  /// Replaces all that is shown. The lines must fit.
  void draw(const std::vector<std::string>& lines);
  /// What was typed: a character, or "up", "down", "left", "right", "page-up", "page-down", "home",
  /// "end", "enter", "tab", "erase" or "escape"; "closed" once the terminal is gone.
  static std::vector<std::string> read_keys();

 private:
  /// What the guard must undo.
  struct Modes {
    bool entered = false;
    termios users{};
    termios own{};
  };

  [[noreturn]] static void guard(int socket);
  void tell_guard() const;

  Modes modes_;
  pid_t guard_ = -1;
  int socket_ = -1;
  std::string shown_;
};

}  // namespace libprof::cli
