// Writes this machine in the format of test/machines/README.md. It reads only the files that are
// named here: their neighbours, such as a CPU's `ppin`, identify the one machine.

#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include <libprof/self_test.hpp>
#include <libprof/version.hpp>

#include "libprof/base/files.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/event/generic.hpp"
#include "libprof/opening/opener.hpp"
#include "libprof/pmu/state.hpp"

namespace libprof::inline v1 {
namespace {

void append_setting(std::string& out, std::string_view key, std::string_view value) {
  str_append(out, "{} = ", key);
  for (const char c : value)
    out += c == '\n' ? "\\n" : c == '\t' ? "\\t" : c == '\\' ? "\\\\" : std::string(1, c);
  out += '\n';
}

void append_file(std::string& out, std::string_view keyword, const std::string& folder,
                 const std::string& name) {
  if (const auto text = try_read_file(folder + "/" + name, 1 << 16))
    append_setting(out, std::string{keyword} + name, trim(*text));
}

/// Without the builder's own suffix, which may name a company or a host.
std::string kernel_version() {
  utsname names{};
  uname(&names);
  return {names.release, strspn(names.release, "0123456789.")};
}

void append_cpus(std::string& out) {
  const std::string folder = "/sys/devices/system/cpu";
  str_append(out, "\n[{}]\n", folder);
  for (const char* name : {"possible", "present", "online", "smt/active"})
    append_file(out, "", folder, name);
  for (const int cpu : CpuList::online()) {
    for (const char* name :
         {"physical_package_id", "die_id", "core_id", "core_siblings_list", "package_cpus_list",
          "die_cpus_list", "thread_siblings_list", "core_cpus_list"})
      append_file(out, "", folder, str_format("cpu{}/topology/{}", cpu, name));
    append_file(out, "", folder, str_format("cpu{}/regs/identification/midr_el1", cpu));
  }
}

std::string errno_name(int error) {
  const char* name = strerrorname_np(error);
  return name ? name : "EINVAL";
}

/// Asks the kernel what one core PMU accepts, with events that are never enabled.
class CoreProbe {
 public:
  CoreProbe(const Pmu& core, bool extended_type)
      : core_(core),
        place_{.tid = gettid(), .cpu = core.cpus().empty() ? -1 : *core.cpus().begin()},
        named_(extended_type && core.is_hybrid() ? uint64_t{core.type()} << 32 : 0) {
    const int error = refusal(hardware(PERF_COUNT_HW_CPU_CYCLES));
    exclude_guest_ = true;
    if (error && !refusal(hardware(PERF_COUNT_HW_CPU_CYCLES)))
      without_exclude_guest_ = error;
    else
      exclude_guest_ = false;
  }

  bool accepts_extended_type() const {
    const Attr plain = hardware(PERF_COUNT_HW_CPU_CYCLES);
    Attr named = plain;
    named->config |= uint64_t{core_.type()} << 32;
    return refusal(plain) || !refusal(named);
  }

  void append_to(std::string& out, const PmuCatalog& pmus) const {
    if (core_.type() != PERF_TYPE_RAW && !pmus.find_type(PERF_TYPE_RAW))
      out += "takes_unnamed = yes\n";
    append_generic_events(out, pmus);
    append_counters(out);
    append_refusals(out);
  }

 private:
  Attr generic(GenericCode code) const {
    Attr attr;
    attr->type = code.type;
    attr->config = code.config | named_;
    attr->disabled = attr->exclude_kernel = attr->exclude_hv = 1;
    attr->exclude_guest = exclude_guest_;
    return attr;
  }

  Attr hardware(uint64_t config) const { return generic({PERF_TYPE_HARDWARE, config}); }

  int refusal(const Attr& attr) const { return open_perf_event(attr, place_) ? 0 : errno; }

  /// How many of the events join one group, before the first that does not.
  size_t fitting(const std::vector<uint64_t>& configs) const {
    std::vector<Descriptor> group;
    for (const uint64_t config : configs) {
      Attr attr = hardware(config);
      // Arm's test of a group overlooks a disabled leader, unless an `exec` would enable it.
      attr->disabled = attr->enable_on_exec = group.empty();
      Descriptor fd = open_perf_event(attr, place_, group.empty() ? -1 : group[0].get());
      if (!fd) break;
      group.push_back(std::move(fd));
    }
    return group.size();
  }

  void append_generic_events(std::string& out, const PmuCatalog& pmus) const {
    std::vector<GenericCode> codes;
    for (uint64_t config = 0; config < hardware_names().size(); config++)
      codes.push_back({PERF_TYPE_HARDWARE, config});
    for (const uint64_t config : cache_configs()) codes.push_back({PERF_TYPE_HW_CACHE, config});
    for (const GenericCode code : codes) {
      const int error = refusal(generic(code));
      if (error == ENOENT) continue;
      std::string value = error ? errno_name(error) : "ok";
      // Where sysfs has the event under either of its names, its code is known.
      if (!error && code.type == PERF_TYPE_HARDWARE)
        for (const auto name :
             {hardware_names()[code.config].name, hardware_names()[code.config].alias})
          if (state_of(core_).own_event(name))
            value = str_format(
                "{:#x}",
                parse_events(str_format("{}/{}/", core_.name(), name), pmus)[0].attr().config);
      str_append(out, "generic {} = {}\n", generic_name(code), value);
    }
  }

  void append_counters(std::string& out) const {
    // Branch misses never use a fixed counter, so the number that fit is that of the general
    // counters. Apple's cores lack this generic event, and are probed with instructions.
    constexpr size_t most = 32;
    std::vector<uint64_t> full(most, PERF_COUNT_HW_BRANCH_MISSES);
    if (fitting({full[0]}) == 0) full.assign(most, PERF_COUNT_HW_INSTRUCTIONS);
    full.resize(fitting(full));
    std::string fixed;
    for (const uint64_t config :
         {PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_REF_CPU_CYCLES}) {
      std::vector<uint64_t> one_more = full;
      one_more.push_back(config);
      if (fitting(one_more) > full.size()) str_append(fixed, " {}", hardware_names()[config].name);
    }
    if (state_of(core_).own_event("slots")) {
      fixed += " 0x400";
      out += "uses code>0x7fff code<0x8800 code!&0xff = none\n";
    }
    str_append(out, "counters = {}\nfixed ={}\n", full.size(), fixed);
  }

  void append_refusals(std::string& out) const {
    if (without_exclude_guest_)
      str_append(out, "refuse exclude_guest=0 = {}\n", errno_name(without_exclude_guest_));
    Attr sampling = hardware(PERF_COUNT_HW_CPU_CYCLES);
    sampling->sample_period = 1 << 20;
    const auto refuses = [&](std::string_view when, const Attr& attr) {
      const int error = refusal(attr);
      if (error) str_append(out, "refuse {} = {}\n", when, errno_name(error));
      return error != 0;
    };
    if (refuses("sample_period>0", sampling)) return;
    for (unsigned level = 1; level <= 3; level++) {
      Attr precise = sampling;
      precise->precise_ip = level;
      refuses(str_format("precise_ip={}", level), precise);
    }
    Attr busy = sampling;
    busy->exclude_idle = 1;
    refuses("exclude_idle=1", busy);
    sampling->sample_type = PERF_SAMPLE_BRANCH_STACK;
    sampling->branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
    refuses(str_format("sample_type&{:#x}", +PERF_SAMPLE_BRANCH_STACK), sampling);
  }

  const Pmu& core_;
  Place place_;
  uint64_t named_;
  bool exclude_guest_ = false;
  int without_exclude_guest_ = 0;  // the errno
};

}  // namespace

std::string capture_machine() {
  const PmuCatalog pmus = PmuCatalog::from_sysfs();
  const std::vector<Pmu> cores = pmus.cores();
  const bool extended_type = cores.empty() || CoreProbe{cores[0], false}.accepts_extended_type();

  std::string out = str_format("# A machine, as libprof {} captured it.\n[machine]\n", version());
  // On arm64 each CPU's MIDR is among its files.
  if (!pmus.cpu_id().empty() && !pmus.cpu_id().starts_with("0x"))
    append_setting(out, "cpuid", pmus.cpu_id());
  append_setting(out, "release", kernel_version());
  append_setting(out, "extended_type", extended_type ? "yes" : "no");
  out += "\n[/proc/sys/kernel]\n";
  append_file(out, "", "/proc/sys/kernel", "nmi_watchdog");
  append_cpus(out);

  for (const Pmu& pmu : pmus.all()) {
    const std::string& folder = state_of(pmu).folder;
    str_append(out, "\n[pmu {}]\n", pmu.name());
    for (const char* name : {"type", "cpus", "cpumask", "alias", "identifier", "rdpmc",
                             "nr_addr_filters", "perf_event_mux_interval_ms"})
      append_file(out, "file ", folder, name);
    for (const char* part : {"caps", "format", "events"})
      for (const std::string& name : list_folder(folder + "/" + part))
        append_file(out, "file ", folder, str_format("{}/{}", part, name));
    if (pmu.is_core()) CoreProbe{pmu, extended_type}.append_to(out, pmus);
  }
  return out;
}

}  // namespace libprof::inline v1
