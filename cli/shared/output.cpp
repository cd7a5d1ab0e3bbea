#include "cli/shared/output.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include <libprof/error.hpp>

namespace libprof::cli {

Output::Output(int fd)
    : name_(fmt::format("descriptor {}", fd)), fd_(fcntl(fd, F_DUPFD_CLOEXEC, 3)) {
  if (fd_ < 0) refuse();
}

Output::Output(const std::string& path, const FileOptions& options)
    : name_(path == "-" ? "standard output" : "'" + path + "'"),
      fd_(path == "-" ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                      : open(path.c_str(),
                             O_WRONLY | O_CREAT | O_CLOEXEC | (options.append ? O_APPEND : O_TRUNC),
                             options.mode)) {
  if (fd_ < 0) refuse();
}

Output::~Output() { close(fd_); }

void Output::write(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t written = ::write(fd_, text.data(), text.size());
    if (written < 0 && errno != EINTR) refuse();
    if (written > 0) text.remove_prefix(written);
  }
}

void Output::refuse() const {
  const int error = errno;
  throw Error{std::errc{error}, fmt::format("cannot write to {}: {}; print elsewhere with -o",
                                            name_, std::strerror(error))};
}

}  // namespace libprof::cli
