#include "cli/top/screen.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <string_view>
#include <system_error>
#include <utility>

namespace libprof::cli {
namespace {

// The alternate screen, the cursor, and the wrapping of long lines.
constexpr std::string_view take_over = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view give_back = "\x1b[m\x1b[?7h\x1b[?25h\x1b[?1049l";

/// Removes the first key from what was typed, and names it. Empty for one that means nothing here.
std::string take_key(std::string_view& typed) {
  size_t size = 1;
  if (typed.starts_with("\x1b[") || typed.starts_with("\x1bO"))
    size = std::min(typed.find_first_not_of("0123456789;", 2), typed.size() - 1) + 1;
  std::string key{typed.substr(0, size)};
  typed.remove_prefix(size);
  if (size > 1) key[1] = '[';
  constexpr std::pair<std::string_view, const char*> names[] = {
      {"\x1b[A", "up"},   {"\x1b[B", "down"},     {"\x1b[C", "right"},      {"\x1b[D", "left"},
      {"\x1b[H", "home"}, {"\x1b[1~", "home"},    {"\x1b[F", "end"},        {"\x1b[4~", "end"},
      {"\x1b", "escape"}, {"\x1b[5~", "page-up"}, {"\x1b[6~", "page-down"}, {"\n", "enter"},
      {"\r", "enter"},    {"\t", "tab"},          {"\x7f", "erase"},        {"\b", "erase"}};
  for (const auto& [sequence, name] : names)
    if (key == sequence) return name;
  return static_cast<unsigned char>(key[0]) < ' ' ? "" : key;
}

}  // namespace

bool Screen::is_available() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && terminal && *terminal &&
         std::string_view{terminal} != "dumb";
}

Screen::Screen() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) guard_ = fork();
  if (guard_ < 0)
    throw std::system_error{errno, std::generic_category(), "cannot guard the terminal"};
  close(ends[guard_ == 0 ? 1 : 0]);
  if (guard_ == 0) guard(ends[0]);
  socket_ = ends[1];
}

void Screen::guard(int socket) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  // Under another name and in a group of its own, it outlives what kills the tool by either.
  prctl(PR_SET_NAME, "libprof-guard");
  setpgid(0, 0);
  Modes modes;
  for (Modes told; recv(socket, &told, sizeof told, 0) == sizeof told;) modes = told;
  if (!modes.entered) _exit(0);
  // The shell may already have set modes of its own.
  if (termios now{}; tcgetattr(STDIN_FILENO, &now) == 0 && now.c_lflag == modes.own.c_lflag &&
                     now.c_iflag == modes.own.c_iflag)
    tcsetattr(STDIN_FILENO, TCSANOW, &modes.users);
  _exit(write(STDOUT_FILENO, give_back.data(), give_back.size()) < 0);
}

Screen::~Screen() {
  leave();
  shutdown(socket_, SHUT_RDWR);
  close(socket_);
  waitpid(guard_, nullptr, 0);
}

void Screen::tell_guard() const { send(socket_, &modes_, sizeof modes_, MSG_NOSIGNAL); }

void Screen::enter() {
  // In the background this stops the tool, until the terminal's modes are its to read.
  tcdrain(STDIN_FILENO);
  if (!modes_.entered) tcgetattr(STDIN_FILENO, &modes_.users);
  modes_.own = modes_.users;
  modes_.own.c_lflag &= ~(ICANON | ECHO);
  modes_.own.c_cc[VMIN] = 1;
  modes_.own.c_cc[VTIME] = 0;
  modes_.entered = true;
  tell_guard();
  tcsetattr(STDIN_FILENO, TCSANOW, &modes_.own);
  std::cout << take_over << std::flush;
  shown_.clear();
}

void Screen::leave() {
  if (!std::exchange(modes_.entered, false)) return;
  std::cout << give_back << std::flush;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes_.users);
  tell_guard();
}

void Screen::suspend() {
  leave();
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTSTP);
  raise(SIGTSTP);
  pthread_sigmask(SIG_UNBLOCK, &stop, nullptr);
  pthread_sigmask(SIG_BLOCK, &stop, nullptr);
  enter();
}

Screen::Size Screen::size() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || !window.ws_row || !window.ws_col)
    return {24, 80};
  return {window.ws_row, window.ws_col};
}

void Screen::draw(const std::vector<std::string>& lines) {
  std::string text;
  for (size_t row = 0; row < lines.size(); row++)
    text += "\x1b[" + std::to_string(row + 1) + "H" + lines[row];
  if (text != shown_) std::cout << (shown_ = text) << std::flush;
}

std::vector<std::string> Screen::read_keys() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  if (poll(&input, 1, 0) <= 0) return {};
  char buffer[256];
  const ssize_t size = read(STDIN_FILENO, buffer, sizeof buffer);
  if (size <= 0) return {"closed"};
  std::vector<std::string> keys;
  for (std::string_view typed{buffer, static_cast<size_t>(size)}; !typed.empty();)
    if (std::string key = take_key(typed); !key.empty()) keys.push_back(std::move(key));
  return keys;
}

}  // namespace libprof::cli
