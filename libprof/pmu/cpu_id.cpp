#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <array>

#include "libprof/base/files.hpp"
#include "libprof/base/format.hpp"
#include "libprof/pmu/table.hpp"

namespace libprof::inline v1 {
namespace {

#ifdef __x86_64__
std::string x86_cpu_id() {
  std::array<unsigned, 3> vendor{};
  unsigned version = 0;
  unsigned unused = 0;
  __get_cpuid(0, &unused, vendor.data(), &vendor[2], &vendor[1]);
  __get_cpuid(1, &version, &unused, &unused, &unused);
  unsigned family = version >> 8 & 0xf;
  unsigned model = version >> 4 & 0xf;
  if (family == 0xf) family += version >> 20 & 0xff;
  if (family >= 6) model |= (version >> 16 & 0xf) << 4;
  return str_format("{}-{}-{:X}-{:X}",
                    std::string_view{reinterpret_cast<const char*>(vendor.data()), sizeof vendor},
                    family, model, version & 0xf);
}
#endif

}  // namespace

std::string detect_cpu_id(const std::string& sysfs, int cpu) {
  if (sysfs.empty()) return {};
  // The tree comes first, as on an x86 machine it may be a model of an arm64 one.
  const auto midr = read_value(
      str_format("{}/devices/system/cpu/cpu{}/regs/identification/midr_el1", sysfs, cpu));
#ifdef __x86_64__
  if (!midr && sysfs == "/sys") return x86_cpu_id();
#endif
  return midr.value_or("");
}

}  // namespace libprof::inline v1
