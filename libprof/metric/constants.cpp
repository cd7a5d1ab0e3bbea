#include "libprof/metric/constants.hpp"

#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <set>

#include "libprof/base/files.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

std::optional<std::string> cpu_file(const std::string& sysfs, std::string_view name) {
  return read_value(str_format("{}/devices/system/cpu/{}", sysfs, name));
}

std::optional<double> count_listed(const std::string& sysfs, std::string_view file) {
  const auto text = cpu_file(sysfs, file);
  if (!text) return std::nullopt;
  return static_cast<double>(CpuList::parse(*text).size());
}

// How many different values a topology file has within each package, over the online CPUs.
std::optional<double> count_distinct(const std::string& sysfs, std::string_view file) {
  std::set<std::string> seen;
  const auto online = cpu_file(sysfs, "online");
  for (const int cpu : online ? CpuList::parse(*online) : CpuList{}) {
    const auto topology = [&](std::string_view name) {
      return cpu_file(sysfs, str_format("cpu{}/topology/{}", cpu, name));
    };
    if (const auto package = topology("physical_package_id"))
      seen.insert(*package + " " + topology(file).value_or(""));
  }
  if (seen.empty()) return std::nullopt;
  return static_cast<double>(seen.size());
}

std::optional<double> smt_on(const std::string& sysfs) {
  if (const auto active = cpu_file(sysfs, "smt/active")) return *active == "1";
  const auto siblings = count_listed(sysfs, "cpu0/topology/thread_siblings_list");
  if (!siblings) return std::nullopt;
  return *siblings > 1;
}

std::optional<double> tsc_frequency(const std::string& sysfs) {
#ifdef __x86_64__
  unsigned denominator = 0;
  unsigned numerator = 0;
  unsigned crystal = 0;
  unsigned unused = 0;
  if (sysfs == "/sys" && __get_cpuid(0x15, &denominator, &numerator, &crystal, &unused) &&
      denominator != 0 && numerator != 0 && crystal != 0)
    return static_cast<double>(crystal) * numerator / denominator;
#endif
  // The time-stamp counter runs at the base frequency, which older CPUs have in their name.
  if (const auto kilohertz =
          parse_double(cpu_file(sysfs, "cpu0/cpufreq/base_frequency").value_or("")))
    return *kilohertz * 1e3;
  const std::string cpus = sysfs == "/sys" ? read_file("/proc/cpuinfo", 64 << 20).value_or("") : "";
  const size_t at = cpus.find(" @ ");
  if (at == std::string::npos) return std::nullopt;
  const auto gigahertz = parse_double(cpus.substr(at + 3, cpus.find("GHz", at) - at - 3));
  return gigahertz ? std::optional{*gigahertz * 1e9} : std::nullopt;
}

std::optional<double> slots(const PmuCatalog& pmus) {
  for (const Pmu& core : pmus.cores())
    if (const auto found = core.capabilities().find("slots"); found != core.capabilities().end())
      if (const unsigned count = parse_integer<unsigned>(found->second).value_or(0)) return count;
  return std::nullopt;
}

}  // namespace

std::optional<double> machine_constant(const std::string& name, const PmuCatalog& pmus,
                                       const MetricOptions& options) {
  if (const auto given = options.constants.find(name); given != options.constants.end())
    return given->second;
  if (name == "target_cpu") return options.system_wide;
  if (name == "core_wide")
    return options.system_wide || machine_constant("smt_on", pmus, options) == 0;
  if (name == "slots") return slots(pmus);

  const std::string& sysfs = pmus.sysfs_root();
  if (sysfs.empty()) return std::nullopt;
  if (name == "smt_on") return smt_on(sysfs);
  if (name == "num_cpus") return count_listed(sysfs, "present");
  if (name == "num_cpus_online") return count_listed(sysfs, "online");
  if (name == "num_cores") return count_distinct(sysfs, "thread_siblings_list");
  if (name == "num_dies") return count_distinct(sysfs, "die_id");
  if (name == "num_packages") return count_distinct(sysfs, "physical_package_id");
  if (name == "has_pmem") return access((sysfs + "/firmware/acpi/tables/NFIT").c_str(), F_OK) == 0;
  if (name == "system_tsc_freq") return tsc_frequency(sysfs);
  return std::nullopt;
}

}  // namespace libprof::inline v1
