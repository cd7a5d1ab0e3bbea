#pragma once

// perf_event_open answers with a bare errno. This turns it into a cause and a way out.

#include <optional>
#include <string>

#include "libprof/opening/opener.hpp"

namespace libprof::inline v1 {

/// What decides whether this process may open events.
struct HostPolicy {
  std::optional<int> paranoid;  // absent if the kernel has no perf events
  bool privileged = false;      // CAP_PERFMON or CAP_SYS_ADMIN, outside any user namespace
  bool call_filtered = false;   // something refuses the system call before it reads its arguments
  bool has_core_pmu = false;
  uint64_t max_sample_rate = 0;
  uint64_t max_stack = 0;
  uint64_t descriptor_limit = 0;

  static HostPolicy current();
};

/// A number of /proc/sys/kernel, such as "perf_event_paranoid".
std::optional<int> kernel_setting(const char* name);

/// Whether the most harmless event can be opened on a thread.
bool may_observe(int tid);

/// Whether this thread has a CAP_* of <linux/capability.h>, outside any user namespace.
bool holds_capability(unsigned capability);

/// Why this user cannot define probes, as "cause; way out".
std::string_view probe_permission_problem();

/// "cause; way out"
std::string open_failure_reason(const Attr& attr, const Place& place, int error,
                                const HostPolicy& host);

Error explain_open_failure(const OpenRequest& request, const Place& place, int error,
                           const HostPolicy& host);

std::string explain_user_only(const HostPolicy& host);

}  // namespace libprof::inline v1
