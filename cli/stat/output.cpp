#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <ctime>

#include "cli/stat/settings.hpp"

namespace libprof::cli {
namespace {

[[noreturn]] void refuse_output(const StatSettings& settings) {
  const int error = errno;
  const std::string name = !settings.output.empty()
                               ? "'" + settings.output + "'"
                               : fmt::format("descriptor {}", settings.log_fd.value_or(2));
  throw Error{std::errc{error}, fmt::format("cannot write to {}: {}; print elsewhere with -o", name,
                                            std::strerror(error))};
}

}  // namespace

StatOutput::~StatOutput() {
  if (fd_ >= 0) close(fd_);
}

void StatOutput::open() {
  if (fd_ >= 0) return;
  const bool to_file = !settings_.output.empty() && settings_.output != "-";
  const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | (settings_.append ? O_APPEND : O_TRUNC);
  fd_ = to_file ? ::open(settings_.output.c_str(), flags, 0666)
                : fcntl(settings_.log_fd.value_or(STDERR_FILENO), F_DUPFD_CLOEXEC, 3);
  if (fd_ < 0) refuse_output(settings_);
  if (!to_file || settings_.style.format == CountsStyle::Format::json || settings_.compare) return;
  const time_t now = time(nullptr);
  char date[32];
  write(fmt::format("# started on {}\n", ctime_r(&now, date)));
}

void StatOutput::write(std::string_view text) {
  open();
  if (settings_.quiet && settings_.output.empty() && !settings_.log_fd) return;
  while (!text.empty()) {
    const ssize_t written = ::write(fd_, text.data(), text.size());
    if (written < 0 && errno != EINTR) refuse_output(settings_);
    if (written > 0) text.remove_prefix(written);
  }
}

}  // namespace libprof::cli
