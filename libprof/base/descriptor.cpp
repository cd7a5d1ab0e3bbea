#include "libprof/base/descriptor.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "libprof/base/descriptor_table.hpp"

namespace libprof::inline v1 {
namespace {

/// For each number in the host's table, the serial of the last Descriptor to hold it. Only the
/// pages that are touched cost memory.
std::array<uint32_t, size_t{1} << 20> last_holders;

/// Events, epolls and the like all share one inode, so each is marked in its open file description
/// instead: F_SETSIG keeps a number there, which has no effect without O_ASYNC. Pipes, sockets and
/// devices, which may be the host's and have that flag, are known by their inodes.
constexpr uint32_t is_marked = 0;

uint32_t identity_of(const struct stat& status) {
  return static_cast<uint32_t>((status.st_ino + (status.st_dev << 20)) % UINT32_MAX) + 1;
}

uint32_t mark_or_identify(int fd) {
  struct stat status{};
  fstat(fd, &status);
  const bool may_be_marked = S_ISREG(status.st_mode) || (status.st_mode & S_IFMT) == 0;
  return may_be_marked && fcntl(fd, F_SETSIG, SIGIO) == 0 ? is_marked : identity_of(status);
}

bool is_same_file(int fd, uint32_t identity) {
  if (identity == is_marked) return fcntl(fd, F_GETSIG) > 0;
  struct stat status{};
  return fstat(fd, &status) == 0 && identity_of(status) == identity;
}

}  // namespace

Descriptor::Descriptor(int fd) noexcept : own_{fd, DescriptorTable::of_calling_thread().id} {
  if (DescriptorTable::is_shared_unawares()) hold();
}

Descriptor::~Descriptor() {
  if (own_.fd < 0) return;
  const int saved = errno;
  if (const int fd = release(); fd >= 0) close(fd);
  errno = saved;
}

void Descriptor::hold() noexcept {
  static constinit std::atomic<uint32_t> last_serial = 0;
  if (own_.fd < 0 || own_.serial != 0) return;
  while (own_.serial == 0) own_.serial = ++last_serial;
  DescriptorTable::of_calling_thread().held++;
  if (own_.table != DescriptorTable::hosts_id) return;
  if (static_cast<size_t>(own_.fd) < last_holders.size())
    std::atomic_ref{last_holders[own_.fd]} = own_.serial;
  own_.identity = mark_or_identify(own_.fd);
}

bool Descriptor::hold_out_of_reach() noexcept {
  hold();
  if (own_.table != DescriptorTable::hosts_id) return true;
  // The number stays moderate even under a large RLIMIT_NOFILE: the kernel's descriptor table grows
  // to the highest open number, and each fork copies it.
  const auto lowest = static_cast<int>(std::min<size_t>(descriptor_limit(), 1024) / 2);
  if (own_.fd >= lowest) return true;
  Descriptor moved{fcntl(own_.fd, F_DUPFD_CLOEXEC, lowest)};
  if (!moved) return false;
  moved.hold();
  *this = std::move(moved);
  return true;
}

bool Descriptor::is_superseded() const noexcept {
  return own_.serial != 0 && own_.table == DescriptorTable::hosts_id &&
         static_cast<size_t>(own_.fd) < last_holders.size() &&
         std::atomic_ref{last_holders[own_.fd]}.load(std::memory_order_relaxed) != own_.serial;
}

int Descriptor::get() const noexcept {
  if (own_.fd < 0 || own_.table != DescriptorTable::of_calling_thread().id) return -1;
  if (own_.serial == 0 || own_.table != DescriptorTable::hosts_id) return own_.fd;
  return !is_superseded() && is_same_file(own_.fd, own_.identity) ? own_.fd : -1;
}

int Descriptor::release() noexcept {
  const int fd = get();
  DescriptorTable& table = DescriptorTable::of_calling_thread();
  if (own_.serial != 0 && own_.table == table.id) table.held--;
  own_ = {};
  return fd;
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
