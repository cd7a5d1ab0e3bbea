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
  if (fd_ < 0) refuse(errno);
}

Output::Output(const std::string& path, const FileOptions& options)
    : name_(path == "-" ? "standard output" : "'" + path + "'") {
  if (options.append && path != "-") {
    fd_ = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_APPEND,
               options.owner_only ? 0600 : 0666);
    if (fd_ < 0) refuse(errno);
    return;
  }
  try {
    file_.emplace(path, OutputFileOptions{.owner_only = options.owner_only});
  } catch (const Error& error) {
    refuse(error.code().value());
  }
}

Output::~Output() {
  if (fd_ >= 0) close(fd_);
}

void Output::write(std::string_view text) const {
  if (file_) try {
      file_->write(text);
      return file_->commit();
    } catch (const Error& error) {
      refuse(error.code().value());
    }
  while (!text.empty()) {
    const ssize_t written = ::write(fd_, text.data(), text.size());
    if (written < 0 && errno != EINTR) refuse(errno);
    if (written > 0) text.remove_prefix(written);
  }
}

void Output::refuse(int error) const {
  throw Error{std::errc{error}, fmt::format("cannot write to {}: {}; print elsewhere with -o",
                                            name_, std::strerror(error))};
}

}  // namespace libprof::cli
