#include "test/support/machines.hpp"

namespace libprof::test {
namespace {

const std::string intel_core =
    "format/event=config:0-7 format/umask=config:8-15 format/edge=config:18 format/pc=config:19 "
    "format/inv=config:23 format/cmask=config:24-31 format/offcore_rsp=config1:0-63 "
    "format/ldlat=config1:0-15 caps/max_precise=3 events/instructions=event=0xc0 "
    "events/cpu-cycles=event=0x3c ";

const std::string big_core =
    intel_core +
    "format/frontend=config1:0-23 events/mem-loads=event=0xcd,umask=0x1,ldlat=3 "
    "events/slots=event=0x00,umask=0x4 events/topdown-retiring=event=0x00,umask=0x80 "
    "events/topdown-bad-spec=event=0x00,umask=0x81 events/topdown-fe-bound=event=0x00,umask=0x82 "
    "events/topdown-be-bound=event=0x00,umask=0x83 events/topdown-heavy-ops=event=0x00,umask=0x84 "
    "events/topdown-br-mispredict=event=0x00,umask=0x85 "
    "events/topdown-fetch-lat=event=0x00,umask=0x86 "
    "events/topdown-mem-bound=event=0x00,umask=0x87 ";

const std::string small_core =
    intel_core +
    "events/mem-loads=event=0xd0,umask=0x5,ldlat=3 events/topdown-retiring=event=0xc2,umask=0x00 "
    "events/topdown-bad-spec=event=0x73,umask=0x00 events/topdown-fe-bound=event=0x71,umask=0x00 "
    "events/topdown-be-bound=event=0x74,umask=0x00 ";

void add_common(const MadeSysfs& tree) {
  tree.add_pmu("software", 1);
  tree.add_pmu("breakpoint", 5);
  tree.add_pmu("msr", 109, "format/event=config:0-63 events/tsc=event=0x00");
  tree.write("devices/system/cpu/online", "0-7\n");
  tree.write("devices/system/cpu/present", "0-7\n");
  tree.write("devices/system/cpu/smt/active", "1\n");
  tree.write("devices/system/cpu/cpu0/cpufreq/base_frequency", "2000000\n");
  for (int cpu = 0; cpu < 8; cpu++) {
    const std::string folder = "devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/";
    tree.write(folder + "physical_package_id", cpu < 4 ? "0\n" : "1\n");
    tree.write(folder + "thread_siblings_list",
               std::to_string(cpu & ~1) + "-" + std::to_string(cpu | 1));
  }
}

}  // namespace

void MadeSysfs::add_pmu(const std::string& name, unsigned type, const std::string& files) const {
  const std::string folder = "bus/event_source/devices/" + name + "/";
  write(folder + "type", std::to_string(type) + "\n");
  for (const std::string& file : words_of(files))
    write(folder + file.substr(0, file.find('=')), file.substr(file.find('=') + 1) + "\n");
}

void MadeSysfs::make_server() const {
  add_common(*this);
  add_pmu("cpu", 4, big_core);
  const std::string box =
      "cpumask=0,4 format/event=config:0-7 format/umask=config:8-15,32-35 "
      "events/cas_count_read=event=0x05,umask=0xcf events/cas_count_read.scale=6.103515625e-5 "
      "events/cas_count_read.unit=MiB ";
  add_pmu("uncore_imc_2", 120, box + "alias=uncore_type_6_2");
  add_pmu("uncore_imc_10", 121, box);
  add_pmu("uncore_imc_free_running_0", 122, "cpumask=0,4 format/event=config:0-7");
  add_pmu("hv", 130,
          "cpumask=0 identifier=0x30 format/offset=config:0-31 format/core=config3:0-7 "
          "format/far=config4:60-63 events/ticks=offset=0x10,core=? events/ticks.per-pkg=1 "
          "events/ticks.snapshot=1");
}

void MadeSysfs::make_hybrid() const {
  add_common(*this);
  add_pmu("cpu_core", 4, big_core + "cpus=0-3");
  add_pmu("cpu_atom", 10, small_core + "cpus=4-7");
}

PmuCatalog MadeSysfs::catalog(const std::string& cpu_id, const std::string& tables) const {
  std::vector<std::string> places;
  if (!tables.empty()) places.push_back(tables);
  return PmuCatalog::from_sysfs(path(), {.cpu_id = cpu_id, .table_path = places, .libpfm = false});
}

}  // namespace libprof::test
