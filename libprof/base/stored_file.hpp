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

/// The same, but ELOOP for a link that neither this user nor root made. For a file that gets copied
/// whatever it holds, and so must not be one that only this user may read.
Descriptor open_unless_strangers_link(const std::string& path);

/// As `try_read_file`, of what `open_stored_file` accepts.
std::optional<std::string> read_stored_file(const std::string& path, size_t limit);

}  // namespace libprof::inline v1
