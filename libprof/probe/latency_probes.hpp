#pragma once

// The probes that time a function.
//
// The kernel's own return probe replaces the return address on the stack. That ends the program if
// an exception passes, and misleads all else that reads it: backtraces, dlsym, garbage collectors,
// coroutines. So in user space only instructions are probed, unless the user asks for more.

#include <libprof/event.hpp>
#include <libprof/latency.hpp>

namespace libprof::inline v1 {

/// What a probed instruction is to its function. The payload's field `roles` has a bit for each.
enum TimingRole : uint8_t {
  role_entry = 1,
  role_return = 2,
  role_return_site = 4,  // where a direct call of it returns to
  role_loop = 8,         // it jumps to its own entry
  role_reentry = 16,     // a function that it has tail-called jumps there
};

/// Every payload has `stack`, the stack pointer. Those with `roles` may also have `caller`, which
/// at an entry or a return is the return address. One without `roles` is a return probe's.
struct TimingProbes {
  EventList events;
  /// By event, an index into Latencies::functions.
  std::vector<size_t> functions;
  /// By function: whether some of its calls may end unseen.
  std::vector<bool> misses_returns;
};

/// Also adds the functions to `latencies`.
TimingProbes add_timing_probes(const std::string& file, const std::vector<std::string>& functions,
                               const LatencyOptions& options, Latencies& latencies);

}  // namespace libprof::inline v1
