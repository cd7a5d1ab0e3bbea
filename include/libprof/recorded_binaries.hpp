#pragma once

#include <optional>
#include <string>
#include <vector>

#include <libprof/export.hpp>
#include <libprof/recording.hpp>

namespace libprof::inline v1 {

/// A binary that a recording names. A plain value.
struct RecordedBinary {
  /// Where it was when it ran, or a name such as "[kernel.kallsyms]". Untrusted text.
  std::string path;
  /// In lower-case hexadecimal. Empty if the recording has none for it.
  std::string build_id;

  auto operator<=>(const RecordedBinary&) const = default;
};

/// The binaries of a recording's BUILD_ID feature, in its order. It reads no records.
LIBPROF_API std::vector<RecordedBinary> listed_binaries(const Recording& recording);

/// The binaries that samples or their stacks lie in, sorted by path. A path comes once for each
/// build id that it had. It reads all the records that are left, and throws what that throws.
LIBPROF_API std::vector<RecordedBinary> sampled_binaries(Recording& recording);

/// The build id of the running kernel, in lower-case hexadecimal, if the tree at `sysfs` tells it.
/// Any thread may call it.
LIBPROF_API std::optional<std::string> kernel_build_id(const std::string& sysfs = "/sys");

/// A line for each binary, as `perf buildid-list` prints it, with control characters escaped.
LIBPROF_API std::string to_string(const std::vector<RecordedBinary>& binaries);
/// A line of JSON for each binary.
LIBPROF_API std::string to_json(const std::vector<RecordedBinary>& binaries);

}  // namespace libprof::inline v1
