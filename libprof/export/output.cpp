#include "libprof/export/output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {

ExportFile& ExportFile::operator<<(std::string_view text) {
  if ((buffer_ << text).size() >= size_t{1} << 18) flush();
  return *this;
}

void ExportFile::flush() {
  if (!file_) {
    file_ = Descriptor{retry_interrupted([&] {
      if (path_ == "-") return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
      return open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
    })};
    if (const int error = errno; !file_) fail_errno(error, "cannot create {}", printable(path_));
  }
  write_all(file_.get(), bytes_of(buffer_.view()), path_);
  buffer_.clear();
}

void ExportFile::finish() {
  flush();
  // NFS reports a full disk only here.
  if (const int error = close(file_.release()) == 0 ? 0 : errno; error && error != EINTR)
    fail_errno(error, "cannot write {}", printable(path_));
}

JsonOutput& JsonOutput::key(std::string_view name) {
  separated() << '"' << name << "\":";
  follows_value_ = false;
  return *this;
}

void JsonOutput::value(std::string_view text) {
  std::string quoted;
  append_json_string(quoted, text);
  std::string_view rest = quoted;
  separated();
  for (size_t at = 0; (at = rest.find('<')) != rest.npos; rest.remove_prefix(at + 1))
    out_ << rest.substr(0, at) << "\\u003c";
  out_ << rest;
}

void JsonOutput::value(double number) { separated() << str_format("{}", number); }

}  // namespace libprof::inline v1
