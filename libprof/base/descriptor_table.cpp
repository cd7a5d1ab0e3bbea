#include "libprof/base/descriptor_table.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "libprof/base/files.hpp"
#include "libprof/base/sanitizer.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

constinit DescriptorTable hosts_table;
constinit thread_local DescriptorTable* own_table = nullptr;  // null on the host's threads

/// From Linux 5.9, CLOSE_RANGE_UNSHARE copies only the descriptors below `first_unwanted`. The
/// fallback copies them all.
bool unshare_table(int first_unwanted) {
  constexpr long close_range_call = 436;  // on every architecture
  constexpr unsigned close_range_unshare = 2;
  return syscall(close_range_call, first_unwanted, ~0U, close_range_unshare) == 0 ||
         unshare(CLONE_FILES) == 0;
}

void close_all_but(const std::set<int>& kept) {
  int spare = 0;  // the listing needs one, and the table may be full
  while (kept.contains(spare)) spare++;
  close(spare);
  for (const std::string& name : list_folder("/proc/thread-self/fd"))
    if (const auto fd = parse_integer<int>(name); fd && !kept.contains(*fd)) close(*fd);
}

}  // namespace

DescriptorTable& DescriptorTable::of_calling_thread() noexcept {
  return own_table ? *own_table : hosts_table;
}

void DescriptorTable::set_for_calling_thread(DescriptorTable& table) noexcept {
  own_table = &table;
}

bool DescriptorTable::is_shared_unawares() noexcept { return own_table == &hosts_table; }

std::shared_ptr<DescriptorTable> DescriptorTable::make_private(std::span<const int> kept) {
  static constinit std::atomic<uint32_t> last_id = hosts_id;
  // ThreadSanitizer takes equal numbers for one file, and would report races with the host's.
  if (host_has_thread_sanitizer()) return nullptr;
  auto table = std::make_shared<DescriptorTable>();
  std::set<int> numbers{kept.begin(), kept.end()};
  if (host_has_address_sanitizer()) numbers.insert(STDERR_FILENO);  // for its reports
  if (!unshare_table(numbers.empty() ? 0 : *numbers.rbegin() + 1)) return nullptr;
  table->id = ++last_id;
  table->held = numbers.size();
  own_table = table.get();
  // A copy of the host's pipe or socket would keep it open after the host has closed it.
  close_all_but(numbers);
  // Whatever prints on these threads must not hit a recording.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  return table;
}

void DescriptorTable::close_all() noexcept {
  if (of_calling_thread().id != hosts_id) close_all_but({});
}

bool DescriptorTable::can_spare(size_t count) const noexcept {
  return held + count <= descriptor_limit() / 4;
}

bool DescriptorTable::can_fit(size_t count) const noexcept {
  constexpr size_t for_passing_uses = 16;
  return held + count + for_passing_uses <= descriptor_limit();
}

size_t descriptor_limit() noexcept {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace libprof::inline v1
