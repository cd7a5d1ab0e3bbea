#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <linux/hw_breakpoint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <libprof/check.hpp>
#include <libprof/counters.hpp>
#include <libprof/event.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/json.hpp"
#include "libprof/base/text.hpp"
#include "libprof/opening/diagnosis.hpp"
#include "libprof/tracepoint/tracefs.hpp"

namespace libprof::inline v1 {
namespace {

// Each probe returns what it found, or throws "cause; way out".

[[noreturn]] void lacks(std::string_view reason) { fail(std::errc::not_supported, "{}", reason); }

/// Opens the event, disabled, and gives the attr that the kernel took.
Attr require_open(Attr attr, const Place& place = {.tid = gettid()}, bool best_precision = false) {
  OpenRequest request{.attr = attr, .best_precision = best_precision, .may_exclude_kernel = false};
  Opener opener{Target::this_thread()};
  opener.prepare(request.attr, true);
  if (opener.try_open(request, place)) return request.attr;
  const int error = errno;
  lacks(open_failure_reason(attr, place, error, HostPolicy::current()));
}

Attr attr_of(std::string_view event, uint64_t period = 0) {
  Attr attr = parse_events(event)[0].encodings().front().attr;
  attr->sample_period = period;
  return attr;
}

std::string opens(std::string_view event, uint64_t period = 0) {
  require_open(attr_of(event, period));
  return {};
}

std::string hardware_events() {
  opens("cycles:u");
  std::vector<std::string> names;
  for (const Pmu& pmu : PmuCatalog::from_sysfs().cores()) names.push_back(pmu.name());
  return join(names, ", ");
}

std::string user_space_reads() {
  opens("instructions:u");
  if (Counters{"instructions:u"}.reads_in_user_space()) return {};
#ifdef __aarch64__
  lacks(
      "counters are read by system call; run 'sudo sysctl kernel.perf_user_access=1' (on a CPU "
      "with one kind of core)");
#else
  lacks(
      "counters are read by system call; run 'echo 1 | sudo tee /sys/devices/cpu/rdpmc' (on a "
      "CPU with one kind of core and a stable TSC)");
#endif
}

std::string precise_sampling() {
  Attr attr = attr_of("cycles:u", 100'000);
  attr->precise_ip = 3;
  const unsigned level = require_open(attr, {.tid = gettid()}, true)->precise_ip;
  // Arm's PMUs accept any `precise_ip` and ignore it. Only PMUs that honour it have `max_precise`.
  const std::vector<Pmu> cores = PmuCatalog::from_sysfs().cores();
  if (level && !cores.empty() && cores[0].max_precise())
    return str_format("up to :{}", std::string(level, 'p'));
  lacks("the PMU offers no precise samples; use a machine with PEBS or IBS, outside a VM");
}

std::string branch_stacks() {
  Attr attr = attr_of("cycles:u", 100'000);
  attr->sample_type = PERF_SAMPLE_BRANCH_STACK;
  attr->branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
  require_open(attr);
  return {};
}

std::string kernel_symbols() {
  const Descriptor file = open_regular_file("/proc/kallsyms");
  if (!file) lacks("/proc/kallsyms cannot be read; use a kernel built with CONFIG_KALLSYMS");
  std::string text(size_t{1} << 16, '\0');  // per-CPU symbols, which come first, are near zero
  text.resize(read_at(file.get(), 0, std::as_writable_bytes(std::span{text}), "/proc/kallsyms"));
  for (const std::string_view line : split(text, '\n'))
    if (parse_integer<uint64_t>(line.substr(0, line.find(' ')), 16).value_or(0)) return {};
  lacks(
      "/proc/kallsyms hides its addresses; run 'sudo sysctl kernel.kptr_restrict=0 "
      "kernel.perf_event_paranoid=1', or run with CAP_SYSLOG");
}

std::string system_wide() {
  require_open(attr_of("dummy:u"), {.cpu = *CpuList::online().begin()});
  return {};
}

std::string cgroups() {
  const Places places{Target::cgroup("/")};
  const Attr attr = attr_of("dummy:u");
  require_open(attr, places.expand(true).front());
  return cgroup_mount();
}

std::string breakpoints() {
  static const uint64_t watched = 0;
  return opens(str_format("mem:{}/8:w:u", static_cast<const void*>(&watched)));
}

/// libprof defines probes through tracefs, so the kprobe and uprobe PMUs are not what is checked.
std::string probes(std::string_view kind, std::string_view option) {
  int error = 0;
  try {
    const Tracefs tracefs;
    const std::string path = str_format("{}/{}_events", tracefs.root(), kind);
    if (Descriptor{open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)}) return {};
    error = errno;
  } catch (const Error& failure) {
    if (failure.code() != std::errc::permission_denied) throw;
  }
  if (error == ENOENT || !PmuCatalog::from_sysfs().find(kind))
    lacks(str_format("this kernel has no {}s; use one built with {}", kind, option));
  lacks(probe_permission_problem());
}

std::string bpf_programs() {
  const bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                  {.code = BPF_JMP | BPF_EXIT}};
  bpf_attr program;
  std::memset(&program, 0, sizeof program);
  program.prog_type = BPF_PROG_TYPE_TRACEPOINT;
  program.insn_cnt = std::size(return_zero);
  program.insns = reinterpret_cast<uintptr_t>(return_zero);
  program.license = reinterpret_cast<uintptr_t>("MIT");
  if (Descriptor{static_cast<int>(syscall(SYS_bpf, BPF_PROG_LOAD, &program, sizeof program))})
    return {};
  if (errno == EPERM || errno == EACCES)
    lacks(
        "tracing programs need CAP_BPF and CAP_PERFMON; run with sudo, or start the container "
        "with '--cap-add BPF --cap-add PERFMON'");
  lacks("this kernel cannot load tracing programs; use one built with CONFIG_BPF_EVENTS");
}

std::string kernel_types() {
  if (access("/sys/kernel/btf/vmlinux", R_OK) == 0) return {};
  lacks("/sys/kernel/btf/vmlinux is absent; use a kernel built with CONFIG_DEBUG_INFO_BTF");
}

std::string open_files() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const uint64_t wanted = 64 + 16 * CpuList::online().size();
  if (limit.rlim_max < wanted)
    lacks(
        str_format("at most {}, too few for 16 events on every CPU; run 'sudo prlimit --pid $$ "
                   "--nofile={}'",
                   limit.rlim_max, 4 * wanted));
  if (limit.rlim_cur == limit.rlim_max) return std::to_string(limit.rlim_cur);
  return str_format("{}, which the tools raise to {}", limit.rlim_cur, limit.rlim_max);
}

std::string locked_memory() {
  if (holds_capability(CAP_IPC_LOCK) || HostPolicy::current().paranoid < 0) return "no limit";
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return "no limit";
  const auto per_cpu =
      parse_integer<uint64_t>(read_value("/proc/sys/kernel/perf_event_mlock_kb").value_or(""));
  const uint64_t kib = per_cpu.value_or(0) + limit.rlim_cur / 1024 / CpuList::online().size();
  if (kib < 516)
    lacks(
        str_format("{} KiB per CPU, so samples with stacks may be lost; run 'sudo sysctl "
                   "kernel.perf_event_mlock_kb=2052'",
                   kib));
  return str_format("{} KiB per CPU", kib);
}

std::string at_least(uint64_t value, uint64_t wanted, std::string_view unit,
                     std::string_view setting) {
  if (value >= wanted) return str_format("up to {} {}", value, unit);
  lacks(
      str_format("only up to {} {}; run 'sudo sysctl kernel.{}={}'", value, unit, setting, wanted));
}

struct Probe {
  const char* id;
  const char* title;
  std::string (*run)();
};

constexpr Probe all_probes[] = {
    {"counting", "Counting own programs", [] { return opens("task-clock:u"); }},
    {"sampling", "Sampling own programs", [] { return opens("cpu-clock:u", 1'000'000); }},
    {"hardware-events", "Hardware events", hardware_events},
    {"user-space-reads", "Reads without a system call", user_space_reads},
    {"precise-sampling", "Precise sampling", precise_sampling},
    {"branch-stacks", "Branch stacks", branch_stacks},
    {"kernel-samples", "Kernel samples and counts", [] { return opens("cpu-clock", 1'000'000); }},
    {"kernel-symbols", "Kernel symbols", kernel_symbols},
    {"system-wide", "Whole CPUs", system_wide},
    {"cgroups", "Cgroups", cgroups},
    {"breakpoints", "Breakpoints", breakpoints},
    {"tracepoints", "Tracepoints", [] { return opens("sched:sched_process_exit"); }},
    {"uprobes", "Probes in programs", [] { return probes("uprobe", "CONFIG_UPROBE_EVENTS"); }},
    {"kprobes", "Probes in the kernel", [] { return probes("kprobe", "CONFIG_KPROBE_EVENTS"); }},
    {"bpf", "BPF programs", bpf_programs},
    {"btf", "Kernel types (BTF)", kernel_types},
    {"open-files", "Open files", open_files},
    {"locked-memory", "Memory for ring buffers", locked_memory},
    {"sample-rate", "Sample rate",
     [] {
       return at_least(HostPolicy::current().max_sample_rate, 4000, "Hz",
                       "perf_event_max_sample_rate");
     }},
    {"stack-depth", "Call chains",
     [] {
       return at_least(HostPolicy::current().max_stack, 127, "frames", "perf_event_max_stack");
     }},
};

}  // namespace

std::vector<MachineCheck> check_machine() {
  std::vector<MachineCheck> checks;
  for (const Probe& probe : all_probes) {
    MachineCheck& check = checks.emplace_back(MachineCheck{probe.id, probe.title});
    try {
      check.detail = probe.run();
      check.works = true;
    } catch (const Error& error) {
      // The event parser's messages have a column, the string and a caret, which say nothing here.
      std::string_view text = split(error.what(), '\n').front();
      if (text.starts_with("column ")) text.remove_prefix(text.find(": ") + 2);
      const size_t cut = text.find("; ");
      check.detail = text.substr(0, cut);
      check.remedy = cut == std::string_view::npos ? "run with sudo" : text.substr(cut + 2);
    }
  }
  return checks;
}

std::string to_json(const MachineCheck& check) {
  std::string out;
  JsonWriter json{out, {", ", ": "}};
  json.object([&] {
    json.member("works", check.works).member("id", check.id).member("title", check.title);
    json.member("detail", check.detail).member("remedy", check.remedy);
  });
  return out;
}

}  // namespace libprof::inline v1
