#pragma once

#include <cerrno>
#include <optional>
#include <string>
#include <vector>

#include "libprof/base/cursor.hpp"
#include "libprof/base/descriptor.hpp"

namespace libprof::inline v1 {

/// Repeats a system call that a signal interrupted.
template <class Call>
auto retry_interrupted(Call&& call) {
  for (;;)
    if (const auto result = call(); result != -1 || errno != EINTR) return result;
}

/// Opens a regular file for reading. The path may be untrusted: a FIFO or a device is never opened.
/// Empty, with errno set, on failure.
Descriptor open_regular_file(const std::string& path);

/// A whole regular file, also one of sysfs or procfs. Nothing, with errno set, if it cannot be
/// opened or read. Throws if it is longer than `limit`.
std::optional<std::string> read_file(const std::string& path, size_t limit = size_t{1} << 20);

/// The same, but a file past the limit is nothing too, with errno EFBIG.
std::optional<std::string> try_read_file(const std::string& path, size_t limit);

/// A one-value file of sysfs or procfs, trimmed.
std::optional<std::string> read_value(const std::string& path);

/// The names in a folder, sorted. Empty if it cannot be read.
std::vector<std::string> list_folder(const std::string& path);

/// The absolute path without links. Nothing if there is no such file.
std::optional<std::string> real_path(const std::string& path);

/// Fills `buffer` from `offset`, and returns how much the file had. `name` is for the error.
size_t read_at(int fd, uint64_t offset, std::span<std::byte> buffer, std::string_view name);

/// Writes all of `bytes`, or throws. `name` is for the error.
void write_all(int fd, Bytes bytes, std::string_view name);

/// Copies what `from` holds now. `name` is for the error.
void copy_contents(int from, int to, std::string_view name);

}  // namespace libprof::inline v1
