#include "libprof/symbols/jit/path_anchor.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>

#include "libprof/base/descriptor_table.hpp"
#include "libprof/base/format.hpp"

namespace libprof::inline v1 {
namespace {

std::atomic<size_t> anchor_count = 0;

}  // namespace

void PathAnchor::hold(const std::string& path) {
  release();
  if (anchor_count >= descriptor_limit() / 16) return;
  Descriptor file{open(path.c_str(), O_PATH | O_CLOEXEC)};
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return;
  anchor_count++;
  file_ = std::move(file);
  file_.hold();
  opener_ = gettid();
  device_ = status.st_dev;
  inode_ = status.st_ino;
}

std::string PathAnchor::path() const {
  if (!file_) return {};
  for (const std::string& link :
       {str_format("/proc/thread-self/fd/{}", file_.number()),
        str_format("/proc/self/task/{}/fd/{}", opener_, file_.number())}) {
    if (struct stat status{};
        stat(link.c_str(), &status) == 0 && status.st_dev == device_ && status.st_ino == inode_)
      return link;
  }
  return {};
}

void PathAnchor::release() {
  if (!file_) return;
  file_ = {};
  anchor_count--;
}

}  // namespace libprof::inline v1
