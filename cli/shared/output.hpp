#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <libprof/output_file.hpp>

namespace libprof::cli {

struct FileOptions {
  bool append = false;
  bool owner_only = false;
};

/// Where -o or its like sends a tool's text, unbuffered. An earlier file stays until the first
/// write has succeeded. Each member throws if it cannot write.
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
  [[noreturn]] void refuse(int error) const;

  std::string name_;
  mutable std::optional<OutputFile> file_;
  /// Used if there is no `file_`.
  int fd_ = -1;
};

}  // namespace libprof::cli
