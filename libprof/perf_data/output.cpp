#include "libprof/perf_data/output.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

Descriptor open_for_writing(const std::string& path, int flags) {
  Descriptor file{retry_interrupted(
      [&] { return open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | flags, 0600); })};
  if (const int error = errno; !file) fail_errno(error, "cannot create {}", printable(path));
  return file;
}

Descriptor replace(const std::string& path, bool keep_old) {
  if ((keep_old ? rename(path.c_str(), (path + ".old").c_str()) : unlink(path.c_str())) != 0) {
    const int error = errno;
    fail_errno(error, "cannot {} {}{}", keep_old ? "rename" : "replace", printable(path),
               keep_old ? " to " + printable(path) + ".old" : "");
  }
  return open_for_writing(path, O_EXCL);
}

}  // namespace

Descriptor create_recording_file(const std::string& path, bool keep_old) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return open_for_writing(path, O_EXCL);
  if (S_ISREG(status.st_mode)) return replace(path, keep_old && status.st_size > 0);

  // The kernel follows a link, and so applies fs.protected_symlinks. The link itself stays: it may
  // be /dev/stdout.
  Descriptor file = open_for_writing(path, 0);
  if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode)) return file;
  if (status.st_size == 0 && status.st_uid == geteuid() && fchmod(file.get(), 0600) == 0)
    return file;
  char target[PATH_MAX];
  if (!realpath(str_format("/proc/thread-self/fd/{}", file.get()).c_str(), target)) {
    const int error = errno;
    fail_errno(error, "cannot follow the link {}", printable(path));
  }
  return replace(target, keep_old && status.st_size > 0);
}

}  // namespace libprof::inline v1
