#pragma once

#include <cstdint>

#include <libprof/target.hpp>

namespace libprof::inline v0 {

/// Nanoseconds from an arbitrary start. For a command, the clock runs only while the command does.
uint64_t wall_time_of(const Target& target) noexcept;

/// Raises `times` to the user and system time of the target's tasks so far, in nanoseconds. Other
/// processes' are known only to a clock tick, until a command has been waited for.
void update_cpu_times(const Target& target, uint64_t (&times)[2]) noexcept;

}  // namespace libprof::inline v0
