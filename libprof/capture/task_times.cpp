#include "libprof/capture/task_times.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "libprof/base/clock.hpp"
#include "libprof/base/descriptor.hpp"
#include "libprof/base/text.hpp"
#include "libprof/capture/command_progress.hpp"

namespace libprof::inline v0 {
namespace {

void add_own(int who, uint64_t (&sum)[2]) {
  rusage usage{};
  getrusage(who, &usage);
  sum[0] += usage.ru_utime.tv_sec * 1'000'000'000 + usage.ru_utime.tv_usec * 1000;
  sum[1] += usage.ru_stime.tv_sec * 1'000'000'000 + usage.ru_stime.tv_usec * 1000;
}

/// With buffers on the stack, since reading counters does not allocate.
void add_from_procfs(int id, bool thread, bool children, uint64_t (&sum)[2]) {
  char path[64], buffer[1024];
  std::snprintf(path, sizeof path, thread ? "/proc/%1$d/task/%1$d/stat" : "/proc/%d/stat", id);
  const Descriptor file{open(path, O_RDONLY | O_CLOEXEC)};
  const ssize_t size = read(file.get(), buffer, sizeof buffer);
  if (size <= 0) return;
  std::string_view text{buffer, static_cast<size_t>(size)};
  text.remove_prefix(text.rfind(')') + 1);  // the name, which is field 2, may hold anything
  constexpr int utime = 14, cutime = 16;
  const uint64_t tick_ns = 1'000'000'000 / sysconf(_SC_CLK_TCK);
  for (int field = 3; field < (children ? cutime : utime) + 2 && !text.empty(); field++) {
    const std::string_view word = text.substr(1, text.find(' ', 1) - 1);
    if (field >= utime) sum[field % 2] += parse_integer<uint64_t>(word).value_or(0) * tick_ns;
    text.remove_prefix(word.size() + 1);
  }
}

}  // namespace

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
      if (!children && id == (threads ? gettid() : getpid()))
        add_own(threads ? RUSAGE_THREAD : RUSAGE_SELF, sum);
      else
        add_from_procfs(id, threads, children, sum);
    }
  }
  for (const int mode : {0, 1}) times[mode] = std::max(times[mode], sum[mode]);
}

}  // namespace libprof::inline v0
