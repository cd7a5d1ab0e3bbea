#pragma once

#include <sys/types.h>

#include <string>

#include "libprof/base/descriptor.hpp"

namespace libprof::inline v1 {

/// Keeps a folder or a growing file within reach after its path has gone, as a container's /tmp
/// does with its last process. It takes an O_PATH descriptor, but trusts the number only after
/// checking what it stands for: the host may have closed it, or this thread may have another table.
/// All anchors together take at most a sixteenth of the limit on open files.
class PathAnchor {
 public:
  PathAnchor() = default;
  PathAnchor(const PathAnchor&) = delete;
  PathAnchor& operator=(const PathAnchor&) = delete;
  ~PathAnchor() { release(); }

  /// Does nothing if that cannot be opened, or there are too many anchors.
  void hold(const std::string& path);
  /// A path in /proc that leads to it. Empty if nothing is held any longer.
  std::string path() const;

 private:
  void release();

  Descriptor file_;
  pid_t opener_ = 0;
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

}  // namespace libprof::inline v1
