#include "libprof/base/descriptor.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

namespace libprof::inline v1 {

Descriptor::~Descriptor() {
  if (fd_ < 0) return;
  const int saved = errno;
  close(fd_);
  errno = saved;
}

MemoryMap::MemoryMap(size_t size, int protection, int flags, int fd, uint64_t offset) {
  void* start = mmap(nullptr, size, protection, flags, fd, static_cast<off_t>(offset));
  if (start != MAP_FAILED) bytes_ = {static_cast<std::byte*>(start), size};
}

MemoryMap::~MemoryMap() {
  if (!bytes_.empty()) munmap(bytes_.data(), bytes_.size());
}

size_t page_size() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

}  // namespace libprof::inline v1
