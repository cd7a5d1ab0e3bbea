#include "libprof/symbols/jit/path_anchor.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>

#include "libprof/base/descriptor.hpp"
#include "libprof/base/format.hpp"

namespace libprof::inline v1 {
namespace {

std::atomic<size_t> anchor_count = 0;

}  // namespace

void PathAnchor::hold(const std::string& path) {
  release();
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) != 0 || anchor_count >= limit.rlim_cur / 16)
    return;
  Descriptor file{open(path.c_str(), O_PATH | O_CLOEXEC)};
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return;
  anchor_count++;
  fd_ = file.release();
  opener_ = gettid();
  device_ = status.st_dev;
  inode_ = status.st_ino;
}

std::string PathAnchor::path() const {
  if (fd_ < 0) return {};
  for (const pid_t thread : {gettid(), opener_}) {
    std::string link = str_format("/proc/self/task/{}/fd/{}", thread, fd_);
    if (thread == gettid()) link = str_format("/proc/thread-self/fd/{}", fd_);
    if (struct stat status{};
        stat(link.c_str(), &status) == 0 && status.st_dev == device_ && status.st_ino == inode_)
      return link;
  }
  return {};
}

void PathAnchor::release() {
  if (fd_ < 0) return;
  // One in another thread's table is closed when that table's last thread ends.
  if (struct stat status{}; fstat(fd_, &status) == 0 && status.st_dev == device_ &&
                            status.st_ino == inode_ && (fcntl(fd_, F_GETFL) & O_PATH))
    close(fd_);
  fd_ = -1;
  anchor_count--;
}

}  // namespace libprof::inline v1
