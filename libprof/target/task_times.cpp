#include "libprof/target/task_times.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "libprof/base/clock.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/target/command_progress.hpp"

namespace libprof::inline v1 {
namespace {

void add_own(int who, uint64_t (&sum)[2]) {
  rusage usage{};
  getrusage(who, &usage);
  sum[0] += usage.ru_utime.tv_sec * 1'000'000'000 + usage.ru_utime.tv_usec * 1000;
  sum[1] += usage.ru_stime.tv_sec * 1'000'000'000 + usage.ru_stime.tv_usec * 1000;
}

uint64_t take_ticks(std::string_view& text) {
  return parse_integer<uint64_t>(take_word(text)).value_or(0) *
         (1'000'000'000 / sysconf(_SC_CLK_TCK));
}

}  // namespace

// With buffers on the stack, since reading counters does not allocate.
std::optional<TaskTimes> read_task_times(int id, bool thread) noexcept {
  char path[64], buffer[1024];
  std::snprintf(path, sizeof path, thread ? "/proc/%1$d/task/%1$d/stat" : "/proc/%d/stat", id);
  const Descriptor file{open(path, O_RDONLY | O_CLOEXEC)};
  const ssize_t size = read(file.get(), buffer, sizeof buffer);
  if (size <= 0) return std::nullopt;
  std::string_view text{buffer, static_cast<size_t>(size)};
  text.remove_prefix(text.rfind(')') + 1);  // the name, which is field 2, may hold anything
  constexpr int utime_field = 14;
  for (int field = 3; field < utime_field; field++) take_word(text);
  return TaskTimes{take_ticks(text), take_ticks(text), take_ticks(text), take_ticks(text)};
}

MachineTimes read_machine_times() {
  const Descriptor file = open_regular_file("/proc/stat");
  std::array<std::byte, 256> start{};
  if (!file || read(file.get(), start.data(), start.size()) <= 0) return {};
  std::string_view text = text_before_nul(start);
  take_word(text);
  enum Column { user, nice, system, idle, iowait, irq, softirq, steal };
  MachineTimes times;
  for (int column = user; column <= steal; column++) {
    times.stolen = take_ticks(text);
    if (column != idle && column != iowait) times.busy += times.stolen;
  }
  return times;
}

uint64_t wall_time_of(const Target& target) noexcept {
  const CommandProgress* command = CommandProgress::of(target);
  if (command && command->ended) return command->result.elapsed.count();
  const uint64_t start = command ? command->start_ns.load() : 0;
  if (command && start == 0) return 0;
  return monotonic_now() - start;
}

void update_cpu_times(const Target& target, uint64_t (&times)[2]) noexcept {
  uint64_t sum[2] = {};
  const bool threads = target.kind() == Target::Kind::threads;
  const bool children = !threads && target.inherit() == Inherit::all;
  const CommandProgress* command = CommandProgress::of(target);
  if (command && command->ended) {
    sum[0] = command->result.user_time.count();
    sum[1] = command->result.system_time.count();
  } else {
    for (const int id : target.ids()) {
      if (!children && id == (threads ? gettid() : getpid())) {
        add_own(threads ? RUSAGE_THREAD : RUSAGE_SELF, sum);
      } else if (const auto task = read_task_times(id, threads)) {
        sum[0] += task->user + (children ? task->children_user : 0);
        sum[1] += task->system + (children ? task->children_system : 0);
      }
    }
  }
  for (const int mode : {0, 1}) times[mode] = std::max(times[mode], sum[mode]);
}

}  // namespace libprof::inline v1
