#include "libprof/opening/diagnosis.hpp"

#include <linux/capability.h>
#include <sys/resource.h>
#include <unistd.h>

#include <ctime>

#include "libprof/base/files.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/opening/pmu_rules.hpp"

namespace libprof::inline v1 {
namespace {

constexpr unsigned cap_perfmon = 38;  // which old headers lack

/// Debian's level 3 is the one that CAP_PERFMON does not lift.
std::string permission_remedy(int level, const HostPolicy& host) {
  return str_format("run 'sudo sysctl kernel.perf_event_paranoid={}', or run with {}", level,
                    host.paranoid > 2 ? "sudo (CAP_SYS_ADMIN)" : "CAP_PERFMON");
}

bool is_core_event(const Attr& attr) {
  return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
         attr->type == PERF_TYPE_RAW;
}

/// A hardware event may sample in an NMI, where the kernel can safely read only the monotonic
/// clocks.
bool may_use_its_clock(const Attr& attr) {
  const int clock = attr->clockid;
  return !attr->use_clockid || clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW ||
         (!is_core_event(attr) &&
          (clock == CLOCK_REALTIME || clock == CLOCK_BOOTTIME || clock == CLOCK_TAI));
}

std::string needs_level(std::string_view what, int level, const HostPolicy& host) {
  return str_format("{} is not allowed while kernel.perf_event_paranoid is {}; {}", what,
                    *host.paranoid, permission_remedy(level, host));
}

std::string why_forbidden(const Attr& attr, const Place& place, const HostPolicy& host) {
  if (host.privileged && host.paranoid > 2 && !holds_capability(CAP_SYS_ADMIN) &&
      !may_observe(gettid()))
    return needs_level("opening any event, even with CAP_PERFMON,", 2, host);
  if (host.privileged || !host.paranoid)
    return "the kernel refuses it even to a privileged user, because of a security module, "
           "lockdown or the event's own rules; look for the denial in 'dmesg'";
  if (place.tid < 0 && *host.paranoid > 0) return needs_level("observing whole CPUs", 0, host);
  if (happens_only_in_kernel(attr) && *host.paranoid > 1)
    return needs_level("it happens only in the kernel, and observing the kernel", 1, host);
  if (*host.paranoid > 2 && !may_observe(gettid()))
    return needs_level("opening any event", 2, host);
  if (place.tid > 0 && !may_observe(place.tid) && may_observe(gettid()))
    return str_format(
        "process {} belongs to another user or may not be traced; run as its owner, or with sudo",
        place.pid);
  if (attr->type == PERF_TYPE_TRACEPOINT && (attr->sample_type & PERF_SAMPLE_RAW) &&
      *host.paranoid > -1)
    return needs_level("reading a tracepoint's fields", -1, host);
  constexpr uint64_t physical_address = 1U << 19;
  if ((!attr->exclude_kernel || (attr->sample_type & physical_address)) && *host.paranoid > 1)
    return needs_level("observing the kernel", 1, host);
  return "this event or one of its options needs CAP_PERFMON or CAP_SYS_ADMIN; run with sudo";
}

std::string why_unsupported(const Attr& attr, const Place& place, int error,
                            const HostPolicy& host) {
  if (is_core_event(attr) && !host.has_core_pmu)
    return "this machine has no hardware PMU, as is usual in a virtual machine; use a software "
           "event such as cpu-clock, or turn on the hypervisor's virtual PMU";
  if (error == ENOENT && place.cgroup >= 0 && attr->type == PERF_TYPE_SOFTWARE)
    return "the cgroup has no perf_event controller, which cgroup v2 adds once any other is on; "
           "run 'echo +pids | sudo tee /sys/fs/cgroup/cgroup.subtree_control'";
  if (error == ENOENT || error == ENODEV || error == ENXIO)
    return "this CPU or kernel does not have the event; see `list_events` for those that it has";
  if (!may_use_its_clock(attr))
    return "the kernel cannot time its records by that clock; use CLOCK_MONOTONIC or "
           "CLOCK_MONOTONIC_RAW";
  if (attr->freq && host.max_sample_rate && attr->sample_freq > host.max_sample_rate)
    return str_format(
        "{} Hz is above the kernel's limit of {} Hz; lower the frequency, or run 'sudo sysctl "
        "kernel.perf_event_max_sample_rate={}'",
        uint64_t{attr->sample_freq}, host.max_sample_rate, uint64_t{attr->sample_freq});
  if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
    return "its PMU cannot record these branches; drop the branch stack, or use a hardware event "
           "on a CPU that has LBR or BRBE";
  if (attr->precise_ip)
    return "its PMU does not offer this precision; use fewer 'p' modifiers, or 'P' for the best "
           "that there is";
  if (attr->type == PERF_TYPE_BREAKPOINT)
    return "the CPU cannot watch this; align the address to a length of 1, 2, 4 or 8, and on x86 "
           "use 'w' or 'rw', not 'r'";
  if (attr->inherit && (attr->sample_type & PERF_SAMPLE_READ))
    return "reading counters in the samples of inherited events needs Linux 6.12; turn "
           "inheritance off";
  if (attr->sample_period && (error == EOPNOTSUPP || attr->type >= PERF_TYPE_MAX))
    return "its PMU cannot sample, or not with these options; count the event, or sample cpu-clock";
  if (attr->type >= PERF_TYPE_MAX && (attr->exclude_kernel || attr->exclude_user))
    return "its PMU may be unable to tell user from kernel; drop the 'u' or 'k' modifier";
  if (attr->type >= PERF_TYPE_MAX && place.tid >= 0)
    return "its PMU rejects these terms, or counts only for whole CPUs; check the terms with "
           "`ListingStyle::details`, or observe all CPUs (`Target::all_cpus`)";
  return "the kernel rejects its settings, or its group does not fit the PMU; check its terms and "
         "modifiers, or open it outside the group";
}

}  // namespace

std::optional<int> kernel_setting(const char* name) {
  return parse_integer<int>(read_value(std::string{"/proc/sys/kernel/"} + name).value_or(""));
}

HostPolicy HostPolicy::current() {
  HostPolicy host{.paranoid = kernel_setting("perf_event_paranoid"),
                  .privileged = holds_capability(cap_perfmon) || holds_capability(CAP_SYS_ADMIN),
                  .has_core_pmu = !PmuCatalog::from_sysfs().cores().empty()};
  host.max_sample_rate = kernel_setting("perf_event_max_sample_rate").value_or(0);
  host.max_stack = kernel_setting("perf_event_max_stack").value_or(0);
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) host.descriptor_limit = limit.rlim_cur;
  const int answer = errno_of_invalid_open();
  host.call_filtered = answer != EINVAL && (host.paranoid || answer != ENOSYS);
  return host;
}

bool may_observe(int tid) {
  Attr attr;
  attr->type = PERF_TYPE_SOFTWARE;
  attr->config = PERF_COUNT_SW_DUMMY;
  attr->disabled = attr->exclude_kernel = attr->exclude_hv = 1;
  return !!open_perf_event(attr, {.tid = tid});
}

bool holds_capability(unsigned capability) {
  const auto held = parse_integer<uint64_t>(task_status(gettid(), "CapEff"), 16).value_or(0);
  // Only the first user namespace maps every uid, and only its capabilities count.
  const std::string uids = read_value("/proc/self/uid_map").value_or("4294967295");
  return (held >> capability & 1) && uids.ends_with("4294967295");
}

std::string_view probe_permission_problem() {
  if (geteuid() != 0) return "probes are defined in tracefs, which needs root; run with sudo";
  return "probes are defined in tracefs, which root can neither write nor mount here; mount "
         "/sys/kernel/tracing into the container, or give it CAP_SYS_ADMIN";
}

std::string open_failure_reason(const Attr& attr, const Place& place, int error,
                                const HostPolicy& host) {
  if (host.call_filtered)
    return "a seccomp filter blocks perf_event_open, as containers do by default; start the "
           "container with '--cap-add PERFMON', or allow the call in its seccomp profile";
  if (auto rule = broken_pmu_rule(attr, place, error)) return std::move(*rule);
  switch (error) {
    case EACCES:
    case EPERM:
      return why_forbidden(attr, place, host);
    case ENOENT:
    case ENODEV:
    case ENXIO:
    case EINVAL:
    case EOPNOTSUPP:
      return why_unsupported(attr, place, error, host);
    case ENOSYS:
      return "this kernel has no perf events; use one built with CONFIG_PERF_EVENTS";
    case EMFILE:
      return str_format(
          "each event needs a descriptor per thread or CPU, and the limit of {} open files is "
          "reached; raise it with 'ulimit -n', or use fewer events",
          host.descriptor_limit);
    case ENFILE:
      return "the system is out of open files; raise 'sysctl fs.file-max'";
    case ESRCH:
      return str_format("thread {} has ended; choose one that runs", place.tid);
    case EBUSY:
      return "another program holds its PMU exclusively; stop that program";
    case EINTR:
      return "ftrace is using this probe, which cannot serve both; write 0 to its file 'enable' in "
             "tracefs";
    case ENOSPC:
      return "every hardware breakpoint or counter is taken; use fewer at once";
    case EOVERFLOW:
      return str_format(
          "the call chain is deeper than the kernel's limit of {}; lower it, or raise 'sysctl "
          "kernel.perf_event_max_stack'",
          host.max_stack);
    case E2BIG:
      return "it uses a field that this kernel is too old for, or its group is too large; drop "
             "config3 and config4, or split the group";
    default:
      return std::generic_category().message(error) + "; look for the reason in 'dmesg'";
  }
}

Error explain_open_failure(const OpenRequest& request, const Place& place, int error,
                           const HostPolicy& host) {
  return {std::errc{error}, str_format("cannot open '{}': {}", printable(request.name),
                                       open_failure_reason(request.attr, place, error, host))};
}

std::string explain_user_only(const HostPolicy& host) {
  return str_format(
      "only user space is observed (:u), since kernel.perf_event_paranoid is {}; to include the "
      "kernel, {}",
      host.paranoid.value_or(2), permission_remedy(1, host));
}

}  // namespace libprof::inline v1
