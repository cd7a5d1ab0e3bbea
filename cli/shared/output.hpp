#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace libprof::cli {

struct FileOptions {
  bool append = false;
  mode_t mode = 0666;
};

/// Where -o or its like sends a tool's text, unbuffered. Each member throws if it cannot write.
class Output {
 public:
  /// A copy of an open descriptor.
  explicit Output(int fd);
  /// "-" is standard output.
  explicit Output(const std::string& path, const FileOptions& options = {});
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  void write(std::string_view text) const;

 private:
  [[noreturn]] void refuse() const;

  std::string name_;
  int fd_;
};

}  // namespace libprof::cli
