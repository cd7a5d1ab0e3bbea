#pragma once

// Opening the paths that recordings, binaries and profiled programs give.

#include <fcntl.h>

#include <optional>
#include <string>

#include "libprof/base/descriptor.hpp"

namespace libprof::inline v1 {

/// As `open_regular_file`, but EINVAL also for a file of procfs, sysfs and their like: reading one
/// may empty a log or act on a device. `folder` and `flags` are as for `openat`.
Descriptor open_stored_file(const std::string& path, int folder = AT_FDCWD, int flags = 0);

/// Like `open_stored_file`, but fails with ELOOP for a symbolic link that neither this user nor
/// root owns. Use it for a file that is copied whatever it contains: another user's link could
/// point to a file that only this user may read.
Descriptor open_unless_strangers_link(const std::string& path);

/// As `try_read_file`, of what `open_stored_file` accepts.
std::optional<std::string> read_stored_file(const std::string& path, size_t limit);

}  // namespace libprof::inline v1
