#include "libprof/counting/counter_set.hpp"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "libprof/base/clock.hpp"
#include "libprof/counting/user_read.hpp"
#include "libprof/target/task_times.hpp"

namespace libprof::inline v1 {
namespace {

/// glibc's `read` is a cancellation point, which costs two atomic operations once there are
/// threads, and would unwind through noexcept frames. Each frame between the kernel and the caller
/// also costs a mispredicted return where the kernel clears the return predictor.
[[gnu::always_inline]] inline long read_directly(int fd, void* buffer, size_t size) {
#if defined(__x86_64__)
  long result = SYS_read;
  asm volatile("syscall" : "+a"(result) : "D"(fd), "S"(buffer), "d"(size) : "rcx", "r11", "memory");
  return result;
#else
  const long result = syscall(SYS_read, fd, buffer, size);
  return result < 0 ? -errno : result;
#endif
}

/// Reading an inherited group fails for a moment while the kernel tears down a child's copy of it.
[[gnu::cold]] bool read_again(long result, int fd, uint64_t* words, size_t size) {
  for (int attempt = 0; result == -ECHILD && attempt < 2000; attempt++) {
    if (attempt < 100)
      sched_yield();
    else
      usleep(500);
    result = read_directly(fd, words, size);
  }
  return result > 0;
}

bool read_pages(const CounterSet::Group& group, uint64_t* words) {
  uint64_t* times = words + 1;
  uint64_t* count = words + 3;
  for (const MemoryMap& page : group.pages)
    if (!read_in_user_space(*reinterpret_cast<const perf_event_mmap_page*>(page.bytes().data()),
                            *count++, std::exchange(times, nullptr)))
      return false;
  return true;
}

/// A time that was read in user space may be a nanosecond ahead of the kernel's next.
uint64_t time_between(uint64_t before, uint64_t after) {
  return static_cast<uint64_t>(std::max<int64_t>(static_cast<int64_t>(after - before), 0));
}

}  // namespace

/// Calls `action` where each group's descriptors are, with one trip to a keeper for a run of
/// groups.
template <class Action>
void CounterSet::for_each_group(size_t pass, const Action& action) noexcept {
  for (auto group = groups_.begin(); group != groups_.end();) {
    const Worker* keeper = group->keeper.get();
    run_on(keeper, [&] {
      for (; group != groups_.end() && group->keeper.get() == keeper; ++group)
        if (pass == every_pass || group->pass == pass) action(*group);
    });
  }
}

CounterSet::~CounterSet() { close_groups(); }

void CounterSet::close_groups() noexcept {
  // A forked child has neither the pages nor the keepers.
  if (fork_.in_child())
    for (Group& group : groups_)
      for (MemoryMap& page : group.pages) page.release();
  else
    for_each_group(every_pass, [](Group& group) {
      group.members.clear();
      group.anchors.clear();
    });
  groups_.clear();
}

std::string CounterSet::thread_name(int tid) const {
  const auto found =
      std::lower_bound(thread_names_.begin(), thread_names_.end(), std::pair{tid, std::string{}});
  return found != thread_names_.end() && found->first == tid ? found->second : "";
}

bool CounterSet::reads_in_user_space() const {
  return !groups_.empty() && !reads_cpu_time_ && !fork_.in_child() &&
         std::none_of(groups_.begin(), groups_.end(),
                      [](const Group& group) { return group.pages.empty(); });
}

void CounterSet::set_enabled(bool enabled, size_t pass) noexcept {
  if (fork_.in_child()) return;
  for_each_group(pass, [&](Group& group) {
    if (still_owns(group))
      ioctl(group.members[0].number(), enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
  });
}

/// If the host has closed a descriptor and reused its number, reading it would consume the host's
/// data. But checking with the kernel before each read would double the cost. A host that closes
/// everything needs more than one tick of the coarse clock to reach a high number again, and until
/// then a read merely fails. So a high number is checked only once per tick.
[[gnu::always_inline]] inline bool CounterSet::still_owns(Group& group) noexcept {
  const Descriptor& leader = group.members[0];
  const uint64_t now = coarse_now();
  if (std::exchange(group.checked_at, now) == now && group.out_of_reach) [[likely]]
    closed_by_host_ |= leader.is_superseded();
  else
    closed_by_host_ |= leader.get() < 0;
  return !closed_by_host_;
}

void CounterSet::read_clocks(uint64_t* words) noexcept {
  if (reads_wall_time_) words[0] = wall_time_of(target_);
  if (!reads_cpu_time_) return;
  update_cpu_times(target_, last_cpu_time_);
  std::copy_n(last_cpu_time_, 2, words + 1);
}

[[gnu::cold]] void CounterSet::note_failed_read(Group& group, long result,
                                                uint64_t* words) noexcept {
  for (const Descriptor& member : group.members) closed_by_host_ |= member.get() < 0;
  if (!closed_by_host_)
    group.unreadable |=
        !read_again(result, group.members[0].number(), words, group.word_count() * sizeof *words);
}

[[gnu::always_inline]] inline void CounterSet::read_group(Group& group, uint64_t* words) noexcept {
  if (!group.pages.empty() && calling_thread_id() == opener_thread_ && read_pages(group, words))
    return;
  if (!still_owns(group)) [[unlikely]]
    return;
  const size_t size = group.word_count() * sizeof *words;
  if (const long result = read_directly(group.members[0].number(), words, size);
      result != static_cast<long>(size)) [[unlikely]]
    note_failed_read(group, result, words);
}

[[gnu::always_inline]] inline void CounterSet::read_groups(uint64_t* reading,
                                                           size_t pass) noexcept {
  if (fork_.in_child()) [[unlikely]]
    return;
  if (has_keepers_) [[unlikely]]
    return for_each_group(
        pass, [this, reading](Group& group) { read_group(group, reading + group.offset); });
  for (Group& group : groups_)
    if (pass == every_pass || group.pass == pass) read_group(group, reading + group.offset);
}

void CounterSet::read_before(uint64_t* words, size_t pass) noexcept {
  if (reads_wall_time_ || reads_cpu_time_) read_clocks(words);
  read_groups(words, pass);
}

void CounterSet::read_after(uint64_t* words, size_t pass) noexcept {
  read_groups(words, pass);
  if (reads_wall_time_ || reads_cpu_time_) read_clocks(words);
}

void CounterSet::keep_levels(const uint64_t* base, const uint64_t* total,
                             uint64_t* sum) const noexcept {
  for (size_t row = 0; row < sources_.size(); row++)
    if (layout_->rows[row].snapshot)
      for (const Source& source : sources_[row])
        sum[source.word] += base[source.word] - total[source.word];
}

Counts CounterSet::counts(const uint64_t* before, const uint64_t* after,
                          const std::function<bool(const Place&)>& wanted) const {
  Counts result = CountLayout::make(layout_);
  const std::span<CountCell> cells = CountLayout::cells(result);
  const bool forked = fork_.in_child();
  for (size_t index = 0; index < cells.size(); index++) {
    const CountRow& row = layout_->rows[index];
    uint64_t raw = 0, enabled = 0, running = 0;
    CellState trouble = cell_elsewhere;
    if (row.tool) {
      const auto word = static_cast<size_t>(*row.tool);
      raw = after[word] - before[word];
      enabled = running = after[0] - before[0];
      trouble = cell_exact;
    }
    for (const Source& source : sources_[index]) {
      const Group& group = groups_[source.group];
      if (wanted && !wanted(group.place)) continue;
      if (trouble != cell_unreadable) trouble = group.unreadable ? cell_unreadable : cell_exact;
      raw += after[source.word] - (row.snapshot ? 0 : before[source.word]);
      const size_t times = group.offset + 1;
      if (source.adds_enabled) enabled += time_between(before[times], after[times]);
      running += time_between(before[times + 1], after[times + 1]);
    }
    if (closed_by_host_ && !row.tool) trouble = cell_closed;
    if (forked) trouble = cell_forked;
    cells[index] = trouble == cell_exact || row.failure
                       ? layout_->cell(index, raw, enabled, running)
                       : CountCell{.state = trouble};
  }
  return result;
}

}  // namespace libprof::inline v1
