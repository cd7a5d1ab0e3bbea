#pragma once

namespace libprof::inline v1 {

/// For the library's threads that must keep up with a target, however many threads that has. They
/// sleep unless there are samples. The calling thread gets the highest weight that the fair
/// scheduler has, nice -20, if this user may. Otherwise it gets the shortest time slice, which from
/// Linux 6.12 makes it run sooner after waking, though no more. The threads that it starts get
/// neither. Only a thread's first call costs anything.
void raise_thread_priority() noexcept;

/// Whether nice -20 is allowed, and would put a thread well ahead of the caller.
bool can_raise_thread_priority() noexcept;

}  // namespace libprof::inline v1
