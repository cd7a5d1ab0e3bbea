#include "libprof/base/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <memory>

#include "libprof/base/fail.hpp"
#include "libprof/base/spare_descriptors.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

bool is_regular(const struct stat& status) {
  if (!S_ISREG(status.st_mode)) errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
  return S_ISREG(status.st_mode);
}

std::optional<std::string> read_whole(const std::string& path, size_t limit) {
  const Descriptor file = open_regular_file(path);
  if (!file) return std::nullopt;
  std::string text(256, '\0');
  for (size_t size = 0;;) {
    if (size == text.size()) text.resize(std::min(size * 4, limit + 1));
    const ssize_t got =
        retry_interrupted([&] { return read(file.get(), text.data() + size, text.size() - size); });
    if (got < 0) return std::nullopt;
    if (got == 0) {
      text.resize(size);
      return text;
    }
    size += static_cast<size_t>(got);
    if (size > limit)
      fail(
          std::errc::value_too_large,
          "{} is longer than the limit of {} bytes for such a file; check that it is the right one",
          printable(path), limit);
  }
}

}  // namespace

Descriptor open_regular_file(const std::string& path) {
  // Merely opening a device can act on it, so look first; and again, as the path may have changed.
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !is_regular(status)) return {};
  Descriptor file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
  if (!file || fstat(file.get(), &status) != 0 || !is_regular(status)) return {};
  return file;
}

std::optional<std::string> read_file(const std::string& path, size_t limit) {
  std::optional<std::string> text;
  with_spare_descriptors([&] { return (text = read_whole(path, limit)).has_value(); });
  return text;
}

std::optional<std::string> try_read_file(const std::string& path, size_t limit) {
  try {
    return read_file(path, limit);
  } catch (const Error&) {
    errno = EFBIG;
    return std::nullopt;
  }
}

std::optional<std::string> read_value(const std::string& path) {
  const auto text = read_file(path);
  if (!text) return std::nullopt;
  return std::string{trim(*text)};
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  with_spare_descriptors([&] {
    const std::unique_ptr<DIR, int (*)(DIR*)> folder{opendir(path.c_str()), closedir};
    if (!folder) return false;
    while (const dirent* entry = readdir(folder.get()))
      if (const std::string_view name = entry->d_name; name != "." && name != "..")
        names.emplace_back(name);
    return true;
  });
  std::sort(names.begin(), names.end());
  return names;
}

std::optional<std::string> real_path(const std::string& path) {
  char resolved[PATH_MAX];
  if (!realpath(path.c_str(), resolved)) return std::nullopt;
  return resolved;
}

size_t read_at(int fd, uint64_t offset, std::span<std::byte> buffer, std::string_view name) {
  if (offset > static_cast<uint64_t>(INT64_MAX) - buffer.size()) return 0;
  size_t size = 0;
  while (size < buffer.size()) {
    const ssize_t got = retry_interrupted([&] {
      return pread(fd, &buffer[size], buffer.size() - size, static_cast<off_t>(offset + size));
    });
    if (const int error = errno; got < 0) fail_errno(error, "cannot read {}", printable(name));
    if (got == 0) break;
    size += static_cast<size_t>(got);
  }
  return size;
}

void write_all(int fd, Bytes bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t put = retry_interrupted([&] { return write(fd, bytes.data(), bytes.size()); });
    if (put >= 0) {
      bytes = bytes.subspan(static_cast<size_t>(put));
    } else if (const int error = errno; error == EAGAIN) {
      // Any process that shares a pipe or a terminal can make it non-blocking for all.
      pollfd writable{fd, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else {
      fail_errno(error, "cannot write {}", printable(name));
    }
  }
}

void copy_contents(int from, int to, std::string_view name) {
  for (off_t offset = 0;;) {
    const ssize_t copied = retry_interrupted([&] { return sendfile(to, from, &offset, 1 << 30); });
    if (const int error = errno; copied < 0) fail_errno(error, "cannot copy {}", printable(name));
    if (copied == 0) return;
  }
}

}  // namespace libprof::inline v1
