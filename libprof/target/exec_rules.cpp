#include "libprof/target/exec_rules.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "libprof/base/files.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/target/places.hpp"

namespace libprof::inline v1 {
namespace {

/// Of a script; otherwise empty.
std::string interpreter_of(const Descriptor& file) {
  std::array<char, 256> start{};
  if (pread(file.get(), start.data(), start.size() - 1, 0) < 2 || start[0] != '#' ||
      start[1] != '!')
    return {};
  std::string_view line{&start[2]};
  line = trim(line.substr(0, line.find('\n')));
  return std::string{take_word(line)};
}

/// An owner that has no id in this user namespace shows as nobody, and the kernel then ignores the
/// file's setuid and setgid bits.
bool is_mapped_owner(const struct stat& status) {
  constexpr unsigned nobody = 65534;
  return (status.st_uid != nobody && status.st_gid != nobody) ||
         read_value("/proc/self/uid_map").value_or("4294967295").ends_with("4294967295");
}

bool grants_capabilities(const std::string& path) {
  vfs_ns_cap_data granted{};
  if (geteuid() == 0 || getxattr(path.c_str(), "security.capability", &granted, sizeof granted) < 0)
    return false;
  const auto own = [](const char* set) {
    return parse_integer<uint64_t>(task_status(getpid(), set), 16).value_or(0);
  };
  const uint64_t permitted = granted.data[0].permitted | uint64_t{granted.data[1].permitted} << 32;
  return permitted & own("CapBnd") & ~own("CapAmb");
}

/// The reason, worded to follow the program's name in a sentence. Empty if there is none.
std::string_view obstacle_to_observing(const std::string& path, bool is_readable) {
  if (!is_readable) return "may be run but not read; use a readable copy, or run as root";
  struct stat status{};
  struct statvfs mount{};
  if (stat(path.c_str(), &status) != 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ||
      (statvfs(path.c_str(), &mount) == 0 && (mount.f_flag & ST_NOSUID)))
    return {};
  if ((status.st_mode & S_ISUID) && status.st_uid != geteuid() && is_mapped_owner(status))
    return "is setuid; run as its owner, or observe whole CPUs with `Target::all_cpus`";
  if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP) && status.st_gid != getegid() &&
      is_mapped_owner(status))
    return "is setgid; run in its group, or observe whole CPUs with `Target::all_cpus`";
  return grants_capabilities(path)
             ? "has file capabilities; use a copy without them, or run as root"
             : "";
}

}  // namespace

std::string why_unobservable(const std::string& path) {
  std::string program = path;
  bool is_readable = true;
  // The kernel ignores a script's setuid and setgid bits, and follows up to four #! lines.
  for (int depth = 0; depth <= 4; depth++) {
    const Descriptor file = open_regular_file(program);
    is_readable = file || errno != EACCES;
    std::string interpreter = file ? interpreter_of(file) : "";
    if (interpreter.empty()) break;
    program = std::move(interpreter);
  }
  const std::string_view obstacle = obstacle_to_observing(program, is_readable);
  if (obstacle.empty() || read_value("/proc/sys/fs/suid_dumpable") == "1") return {};
  return str_format("the kernel would take the events off '{}' as it starts, because it {}",
                    printable(program), obstacle);
}

}  // namespace libprof::inline v1
