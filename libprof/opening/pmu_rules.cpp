#include "libprof/opening/pmu_rules.hpp"

#include <cerrno>

#include "libprof/event/resolve.hpp"
#include "libprof/pmu/state.hpp"

namespace libprof::inline v1 {
namespace {

/// The names that Arm's and Apple's PMUs have in sysfs for the generic events, the better first.
constexpr std::pair<std::string_view, std::string_view> own_names_of_generic_events[] = {
    {"cycles", "cpu_cycles"},
    {"cycles", "cycles"},
    {"instructions", "inst_retired"},
    {"instructions", "instructions"},
    {"cache-references", "l1d_cache"},
    {"cache-misses", "l1d_cache_refill"},
    {"branches", "br_retired"},
    {"branches", "pc_write_retired"},
    {"branch-misses", "br_mis_pred"},
    {"bus-cycles", "bus_cycles"},
    {"stalled-cycles-frontend", "stall_frontend"},
    {"stalled-cycles-backend", "stall_backend"},
    {"L1-dcache-loads", "l1d_cache"},
    {"L1-dcache-load-misses", "l1d_cache_refill"},
    {"L1-icache-loads", "l1i_cache"},
    {"L1-icache-load-misses", "l1i_cache_refill"},
    {"LLC-loads", "ll_cache_rd"},
    {"LLC-load-misses", "ll_cache_miss_rd"},
    {"dTLB-loads", "l1d_tlb"},
    {"dTLB-load-misses", "l1d_tlb_refill"},
    {"iTLB-loads", "l1i_tlb"},
    {"iTLB-load-misses", "l1i_tlb_refill"},
    {"branch-loads", "br_pred"},
    {"branch-load-misses", "br_mis_pred"},
};

/// Before Linux 6.6, a generic event cannot name one of Arm's PMUs in config's upper half. One that
/// names none would follow a task on just one kind of core, so the PMU's own code takes its place.
bool use_own_code(Attr& attr, const Pmu& pmu) {
  if (!has_extended_type(attr->type) || attr->config >> 32 != pmu.type() || pmu.name() == "cpu" ||
      pmu.name().starts_with("cpu_"))
    return false;
  for (const auto& [generic, own] : own_names_of_generic_events) {
    const GenericCode code = *find_generic(generic);
    if (code.type != attr->type || code.config != (attr->config & UINT32_MAX) ||
        !state_of(pmu).own_event(own))
      continue;
    attr->type = pmu.type();
    attr->config = parse_events(pmu.name() + "/" + std::string{own} + "/")[0].attr().config;
    return true;
  }
  return false;
}

/// The kernel hands a precise event of AMD's core PMU to `ibs_op`.
std::optional<Pmu> ibs_behind(const Attr& attr, const Pmu& pmu, const PmuCatalog& pmus) {
  if (is_ibs(pmu)) return pmu;
  return pmu.is_core() && attr->precise_ip ? pmus.find("ibs_op") : std::nullopt;
}

bool excludes_a_privilege_level(const Attr& attr) {
  return attr->exclude_user || attr->exclude_kernel || attr->exclude_hv;
}

/// IBS cannot tell user from kernel. Recent kernels drop the unwanted samples if `swfilt` is set.
bool filter_ibs_in_software(Attr& attr, const std::optional<Pmu>& ibs) {
  const auto term = ibs && excludes_a_privilege_level(attr) ? ibs->format("swfilt") : std::nullopt;
  if (!term || term->decode(attr)) return false;
  term->encode(attr, 1);
  return true;
}

std::string why_ibs_refuses(const Attr& attr, const Place& place, const Pmu& ibs) {
  if (!attr->sample_period) return "AMD's IBS only samples; count an event of the PMU 'cpu'";
  if (excludes_a_privilege_level(attr) && !ibs.format("swfilt"))
    return "on this kernel AMD's IBS cannot leave out user space or the kernel; sample both, as "
           "root, or use a kernel whose IBS has the term 'swfilt'";
  if (!attr->freq && attr->sample_period % 16 != 0)
    return "AMD's IBS takes only a period that is a multiple of 16; round it";
  return std::string{"AMD's IBS takes no other event into its group and no modifier G, H or I"} +
         (place.tid >= 0 ? ", and in Linux 6.1 cannot follow a task; sample it alone, or on whole "
                           "CPUs (`Target::all_cpus`)"
                         : "; sample it alone");
}

}  // namespace

bool is_ibs(const Pmu& pmu) { return pmu.name().starts_with("ibs_"); }

Descriptor open_by_pmu_rules(Attr& attr, bool may_exclude_guest, const Place& place, int group_fd) {
  Descriptor fd = open_perf_event(attr, place, group_fd);
  int error = errno;
  if (fd || (error != ENOENT && error != EINVAL && error != EOPNOTSUPP)) return fd;

  const auto reopen = [&] {
    fd = open_perf_event(attr, place, group_fd);
    error = fd ? 0 : errno;
  };
  const PmuCatalog pmus = PmuCatalog::from_sysfs();
  const Pmu pmu = pmu_of(attr, pmus);
  if (error == ENOENT && use_own_code(attr, pmu)) reopen();
  if (error == EINVAL && filter_ibs_in_software(attr, ibs_behind(attr, pmu, pmus))) reopen();
  // Apple's PMUs cannot count guests, and insist on being told not to. IBS refuses the same bit.
  if ((error == EINVAL || error == EOPNOTSUPP) && may_exclude_guest && pmu.is_core() &&
      !attr->exclude_guest && !attr->exclude_host) {
    attr->exclude_guest = 1;
    reopen();
  }
  errno = error;
  return fd;
}

std::optional<std::string> broken_pmu_rule(const Attr& attr, const Place& place, int error) {
  const PmuCatalog pmus = PmuCatalog::from_sysfs();
  const Pmu pmu = pmu_of(attr, pmus);
  const auto ibs = ibs_behind(attr, pmu, pmus);
  if (ibs && error == EINVAL) return why_ibs_refuses(attr, place, *ibs);
  if (!pmu.is_core() || pmus.cores().empty()) return std::nullopt;
  if (ibs && error == ENOENT)
    return "on AMD only cycles and retired operations (rc1) can be precise; drop the 'p' "
           "modifiers, or write 'P' for the best that there is";
  if (error == ENODATA)
    return "this CPU gives the data sources of loads only behind mem-loads-aux; sample "
           "'{mem-loads-aux,mem-loads}:P'";
  if (error == ENXIO)
    return "it needs a register that the hypervisor keeps from its guests; use another event, or "
           "a bare machine";
  if (error == EOPNOTSUPP && attr->exclude_idle)
    return "its PMU cannot leave out idle time; drop the 'I' modifier";
  if (const auto any = pmu.format("any");
      error == EACCES && any && attr->type == pmu.type() && any->decode(attr))
    return "with the term 'any' it counts both threads of a core, which takes the right to observe "
           "whole CPUs; run 'sudo sysctl kernel.perf_event_paranoid=0', or run with CAP_PERFMON";
  return std::nullopt;
}

}  // namespace libprof::inline v1
