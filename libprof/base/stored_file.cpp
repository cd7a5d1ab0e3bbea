#include "libprof/base/stored_file.hpp"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include <algorithm>

#include <libprof/error.hpp>

#include "libprof/base/files.hpp"

namespace libprof::inline v1 {
namespace {

constexpr uint32_t configfs_magic = 0x62656570;
constexpr uint32_t kernel_interfaces[] = {
    PROC_SUPER_MAGIC,   SYSFS_MAGIC,         TRACEFS_MAGIC,  DEBUGFS_MAGIC,  SECURITYFS_MAGIC,
    CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC, BPF_FS_MAGIC,   SELINUX_MAGIC,  SMACK_MAGIC,
    EFIVARFS_MAGIC,     PSTOREFS_MAGIC,      BINFMTFS_MAGIC, configfs_magic, XENFS_SUPER_MAGIC};

bool is_stored(const Descriptor& entry) {
  struct stat status{};
  struct statfs system{};
  if (fstat(entry.get(), &status) != 0) return false;
  errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
  // fstatfs succeeds on all of the kernel's pseudo file systems but may fail on a network file
  // system, so a failure counts as ordinary storage.
  return S_ISREG(status.st_mode) &&
         (fstatfs(entry.get(), &system) != 0 ||
          std::ranges::count(kernel_interfaces, static_cast<uint32_t>(system.f_type)) == 0);
}

}  // namespace

Descriptor open_stored_file(const std::string& path, int folder, int flags) {
  const Descriptor entry{openat(folder, path.c_str(), O_PATH | O_CLOEXEC | flags)};
  if (!entry || !is_stored(entry)) return {};
  // Reopening the O_PATH descriptor gives the file that was checked, even if the path has been
  // replaced since. Only without /proc is the path opened again.
  Descriptor file = open_regular_file("/proc/thread-self/fd/" + std::to_string(entry.get()));
  if (!file && errno == ENOENT && folder == AT_FDCWD) return open_regular_file(path);
  return file;
}

Descriptor open_unless_strangers_link(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0 || !S_ISLNK(status.st_mode))
    return open_stored_file(path, AT_FDCWD, O_NOFOLLOW);
  if (status.st_uid == 0 || status.st_uid == geteuid()) return open_stored_file(path);
  errno = ELOOP;
  return {};
}

std::optional<std::string> read_stored_file(const std::string& path, size_t limit) try {
  const Descriptor file = open_stored_file(path);
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return std::nullopt;
  if (static_cast<uint64_t>(status.st_size) > limit) {
    errno = EFBIG;
    return std::nullopt;
  }
  std::string text(static_cast<size_t>(status.st_size), '\0');
  text.resize(read_at(file.get(), 0, std::as_writable_bytes(std::span{text}), path));
  return text;
} catch (const Error& error) {
  errno = error.code().value();
  return std::nullopt;
}

}  // namespace libprof::inline v1
