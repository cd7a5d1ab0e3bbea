#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libprof/base/descriptor.hpp"
#include "libprof/tracepoint/format.hpp"

namespace libprof::inline v1 {

struct TracepointName {
  std::string system;
  std::string name;

  std::string to_string() const { return system + ":" + name; }
};

/// The kernel's tracing file system, or a captured copy. Any thread may call any member.
class Tracefs {
 public:
  /// Without a `root`: where it is mounted, or else a private mount that no mount table shows.
  /// Throws, with the way out, if this user can have neither.
  explicit Tracefs(std::string root = {});

  /// Valid in this process while the object lives.
  const std::string& root() const { return root_; }

  /// The tracepoints that match both globs, ignoring letter case, sorted.
  std::vector<TracepointName> list(std::string_view system = "*",
                                   std::string_view name = "*") const;
  /// For `perf_event_attr::config`. Throws if it cannot be read.
  uint64_t id(const TracepointName& tracepoint) const;
  /// Nothing if it cannot be read. Throws if it is malformed.
  std::optional<Tracepoint> format(const TracepointName& tracepoint) const;
  /// The same, after a search through all tracepoints.
  std::optional<Tracepoint> format_with_id(uint64_t id) const;
  /// One of the files in a tracepoint's folder, such as "format".
  std::string path(const TracepointName& tracepoint, std::string_view file) const;

 private:
  Descriptor mount_;
  std::string root_;
  Lazy<std::shared_ptr<const KernelStrings>> strings_;
};

}  // namespace libprof::inline v1
