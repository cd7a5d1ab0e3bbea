#pragma once

#include <cstdint>

#include <libprof/target.hpp>

namespace libprof::inline v1 {

/// In nanoseconds, cut to whole clock ticks. The children are those that it has waited for.
struct TaskTimes {
  uint64_t user = 0;
  uint64_t system = 0;
  uint64_t children_user = 0;
  uint64_t children_system = 0;
};
/// Nothing if there is no such thread or process.
std::optional<TaskTimes> read_task_times(int id, bool thread) noexcept;

/// Of all CPUs since the boot, in nanoseconds. Zero if unknown.
struct MachineTimes {
  uint64_t busy = 0;
  /// The part of it for which a hypervisor ran something else.
  uint64_t stolen = 0;
};
MachineTimes read_machine_times();

/// Nanoseconds from an arbitrary start. For a command, the clock runs only while the command does.
uint64_t wall_time_of(const Target& target) noexcept;

/// Raises `times` to the user and system time of the target's tasks so far, in nanoseconds. Other
/// processes' are known only to a clock tick, until a command has been waited for.
void update_cpu_times(const Target& target, uint64_t (&times)[2]) noexcept;

}  // namespace libprof::inline v1
