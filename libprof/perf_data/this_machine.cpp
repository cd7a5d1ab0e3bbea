#include <sys/utsname.h>

#include <algorithm>
#include <array>

#include <libprof/cpu_list.hpp>
#include <libprof/header_features.hpp>
#include <libprof/version.hpp>

#include "libprof/base/files.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

template <class Integer>
Integer number_in(const std::string& path, Integer absent) {
  return parse_integer<Integer>(read_value(path).value_or("")).value_or(absent);
}

CpuList cpus_in(const std::string& path) { return CpuList::parse(read_value(path).value_or("")); }

/// All of cpuinfo is slow to read on a large machine.
std::string start_of(const std::string& path) {
  const Descriptor file = open_regular_file(path);
  std::array<std::byte, 512> start{};
  const size_t size = file ? read_at(file.get(), 0, start, path) : 0;
  return std::string{text_of(Bytes{start}.first(size))};
}

/// From lines of "key: value".
std::string value_in(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, '\n'))
    if (const size_t colon = line.find(':');
        colon != line.npos && trim(line.substr(0, colon)).ends_with(key))
      return std::string{trim(line.substr(colon + 1))};
  return {};
}

std::optional<uint64_t> kilobytes_in(const std::string& path, std::string_view key) {
  const std::string value = value_in(start_of(path), key);
  return parse_integer<uint64_t>(std::string_view{value}.substr(0, value.find(' ')));
}

void describe_cpus(HeaderFeatures& features, const std::string& folder) {
  const CpuList online = cpus_in(folder + "online");
  if (online.empty()) return;
  const CpuList present = cpus_in(folder + "present");
  const int last = std::max(online.end()[-1], present.empty() ? 0 : present.end()[-1]);
  features.cpu_counts = {static_cast<uint32_t>(last + 1), static_cast<uint32_t>(online.size())};

  using Place = header::CpuTopology::Place;
  auto& topology = features.cpu_topology.emplace();
  topology.places.resize(last + 1);
  // Only the first CPU of each set is asked.
  const auto find_sets = [&](const char* list, const char* id, std::vector<std::string>& sets,
                             int32_t Place::* member) {
    std::vector<bool> seen(last + 1);
    for (const int cpu : online) {
      if (seen[cpu]) continue;
      const std::string prefix = str_format("{}cpu{}/topology/", folder, cpu);
      const CpuList set = cpus_in(prefix + list).intersection(online);
      if (set.empty()) return;
      sets.push_back(set.to_string());
      const auto number = number_in<int32_t>(prefix + id, -1);
      for (const int sibling : set) {
        seen[sibling] = true;
        topology.places[sibling].*member = number;
      }
    }
  };
  find_sets("core_siblings_list", "physical_package_id", topology.sockets, &Place::socket);
  find_sets("die_cpus_list", "die_id", topology.dies, &Place::die);
  find_sets("thread_siblings_list", "core_id", topology.cores, &Place::core);
}

void describe_nodes(HeaderFeatures& features, const std::string& folder) {
  for (const int node : cpus_in(folder + "online")) {
    const std::string prefix = str_format("{}node{}/", folder, node);
    features.numa_nodes.push_back({static_cast<uint32_t>(node),
                                   kilobytes_in(prefix + "meminfo", "MemTotal").value_or(0),
                                   kilobytes_in(prefix + "meminfo", "MemFree").value_or(0),
                                   read_value(prefix + "cpulist").value_or("")});
  }
}

void describe_pmus(HeaderFeatures& features, const std::string& folder) {
  for (const std::string& name : list_folder(folder)) {
    const std::string prefix = folder + name + "/";
    features.pmu_types.push_back({number_in<uint32_t>(prefix + "type", 0), name});
    if (name.starts_with("cpu_"))
      features.hybrid_pmus.push_back({name, read_value(prefix + "cpus").value_or("")});
    header::PmuCapabilities found{.pmu = name};
    for (const std::string& entry : list_folder(prefix + "caps"))
      found.entries.push_back(
          {entry, read_value(str_format("{}caps/{}", prefix, entry)).value_or("")});
    if (!found.entries.empty()) features.pmu_capabilities.push_back(std::move(found));
  }
}

}  // namespace

HeaderFeatures HeaderFeatures::of_this_machine(const std::string& sysfs,
                                               const std::string& procfs) {
  HeaderFeatures features;
  if (utsname system{}; uname(&system) == 0) {
    features.host_name = system.nodename;
    features.kernel_release = system.release;
    features.architecture = system.machine;
  }
  // hotspot takes this for perf's version, and trusts the rounds only if that is recent enough.
  features.version = str_format("6.1.0-libprof-{}", libprof::version());

  const std::string arguments = read_file(procfs + "/self/cmdline", 64 << 20).value_or("");
  for (Cursor rest{bytes_of(arguments)}; !rest.empty();)
    features.command_line.emplace_back(rest.c_string());

  const std::string cpuinfo = start_of(procfs + "/cpuinfo");
  features.cpu_description = value_in(cpuinfo, "model name");
  if (const std::string vendor = value_in(cpuinfo, "vendor_id"); !vendor.empty())
    features.cpu_id = str_format("{},{},{},{}", vendor, value_in(cpuinfo, "cpu family"),
                                 value_in(cpuinfo, "model"), value_in(cpuinfo, "stepping"));
  else
    features.cpu_id =
        read_value(sysfs + "/devices/system/cpu/cpu0/regs/identification/midr_el1").value_or("");
  features.memory_kilobytes = kilobytes_in(procfs + "/meminfo", "MemTotal");
  describe_cpus(features, sysfs + "/devices/system/cpu/");
  describe_nodes(features, sysfs + "/devices/system/node/");
  describe_pmus(features, sysfs + "/bus/event_source/devices/");
  return features;
}

}  // namespace libprof::inline v1
