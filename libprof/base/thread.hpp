#pragma once

#include <functional>
#include <thread>

namespace libprof::inline v1 {

/// Starts one of the library's own threads: it blocks every signal, so that the host's handlers
/// never run on it. `name` starts with "libprof-" and has at most 15 characters. `body` must not
/// throw.
std::thread start_thread(const char* name, std::function<void()> body);

/// How many CPUs the calling thread may run on.
unsigned usable_cpu_count();

}  // namespace libprof::inline v1
