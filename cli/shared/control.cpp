#include "cli/shared/control.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

constexpr size_t longest_command = 4096;

/// For reading and writing, so that neither the open nor a writer that leaves makes a difference.
int open_fifo(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISFIFO(status.st_mode))
    refuse_value(fmt::format("'{}' is not a FIFO; create it with mkfifo", path));
  const int fd = open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0) refuse_value(fmt::format("cannot open '{}': {}", path, std::strerror(errno)));
  return fd;
}

/// A copy, since the workload may need the original to control its own measurement.
int copy_descriptor(const std::string& number) {
  const int fd = fcntl(static_cast<int>(to_integer(number, 0, INT32_MAX)), F_DUPFD_CLOEXEC, 3);
  if (fd < 0) refuse_value(fmt::format("descriptor {} is not open", number));
  return fd;
}

/// A controller that has left must not end the measurement with a SIGPIPE.
void acknowledge(int fd) {
  const auto previous = std::signal(SIGPIPE, SIG_IGN);
  if (write(fd, "ack\n", sizeof "ack\n") < 0)
    warn(fmt::format("cannot acknowledge a control command: {}", std::strerror(errno)));
  std::signal(SIGPIPE, previous);
}

}  // namespace

Control::~Control() {
  for (const int fd : {commands_, acknowledgements_})
    if (fd >= 0) close(fd);
}

void Control::declare(Options& options, const std::string& commands) {
  options.value("control", "fifo:CTL[,ACK]|fd:CTL[,ACK]",
                "Read commands from CTL, one per line, and acknowledge each on ACK: " + commands +
                    " and ping. With -D -1, events start disabled.",
                [this](const std::string& text) { open(text); });
}

void Control::open(const std::string& description) {
  const bool fifo = description.starts_with("fifo:");
  const auto ends = to_list(description.substr(description.find(':') + 1));
  if ((!fifo && !description.starts_with("fd:")) || ends.empty() || ends.size() > 2)
    refuse_value("write fifo:CTL[,ACK] or fd:CTL[,ACK]");
  const auto open_end = fifo ? open_fifo : copy_descriptor;
  commands_ = open_end(ends[0]);
  if (ends.size() > 1) acknowledgements_ = open_end(ends[1]);
}

void Control::serve(const std::function<bool(std::string_view)>& obey) {
  if (pollfd ready{.fd = commands_, .events = POLLIN}; poll(&ready, 1, 0) <= 0) return;
  char buffer[longest_command];
  const ssize_t size = read(commands_, buffer, sizeof buffer);
  if (size > 0)
    pending_.append(buffer, size);
  else if (size == 0 || (errno != EAGAIN && errno != EINTR))
    close(std::exchange(commands_, -1));

  // As with perf, a command also ends with a NUL or with the write that carried it.
  const bool more_follows = size == sizeof buffer && pending_.size() < 2 * sizeof buffer;
  while (!pending_.empty()) {
    const size_t end = pending_.find_first_of(std::string_view{"\n\0", 2});
    if (end == std::string::npos && more_follows) return;
    const auto words = to_list(pending_.substr(0, end));
    pending_.erase(0, end == std::string::npos ? end : end + 1);
    if (words.empty()) continue;
    if (words.size() > 1 || (words[0] != "ping" && !obey(words[0])))
      warn(fmt::format("unknown control command '{:.40}'; see --help for the commands", words[0]));
    if (acknowledgements_ >= 0) acknowledge(acknowledgements_);
  }
}

}  // namespace libprof::cli
