#pragma once

// Vendors' tables of events and metrics: finding them, and reading them.

#include <map>
#include <string>
#include <vector>

#include <libprof/pmu.hpp>

#include "libprof/pmu/json.hpp"

namespace libprof::inline v1 {

/// The variant and the revision in an arm64 core's MIDR_EL1.
inline constexpr uint64_t midr_revision_bits = 0xf0000f;

/// A file that may hold events or metrics of one CPU. What its name or its map file says about its
/// contents spares reading it.
struct TableFile {
  std::string path;
  bool core_events = true;
  bool other_events = true;
  bool metrics = true;
  std::string core_pmu;         // whose events these are, where an entry does not say
  std::string standard_folder;  // of the architecture's events, to which entries may refer
};

struct TableEvent {
  NamedEvent event;
  std::string unit;        // the PMU, without its box's number; empty for any core PMU
  std::string compatible;  // a pattern for the PMU's identifier, or empty
};

struct Table {
  std::multimap<std::string, TableEvent> events;  // by name, which is in lower case
  std::vector<MetricDefinition> metrics;
};

/// The tables for a CPU, from each place of the path in turn.
std::vector<TableFile> find_tables(const std::vector<std::string>& path, const std::string& cpu_id);
std::vector<std::string> default_table_path();

/// Whether the whole of `id` matches a map file's extended regular expression. Throws, naming
/// `file`, for a bad one.
bool id_matches(const std::string& pattern, const std::string& id, std::string_view file);

/// In any vendor's layout. Throws, naming the file and the entry, if it is malformed.
Table read_table(const TableFile& file);

/// The "Metrics" of Intel's own layout, in perf's expression language.
std::vector<MetricDefinition> translate_intel_metrics(const TableValue& metrics);

/// Arm's own tables for a core, in `folder` or in a checkout of Arm's there, the fullest first.
std::vector<TableFile> find_arm_tables(const std::string& folder, uint64_t midr);
Table read_arm_table(const TableValue& root, const TableFile& file);

/// PerfSpect's tables for an AMD CPU, in `folder` or in a checkout of PerfSpect there.
std::vector<TableFile> find_amd_tables(const std::string& folder, const std::string& cpu_id);
Table read_amd_events(const TableFile& file);
std::vector<MetricDefinition> translate_amd_metrics(const TableValue& metrics,
                                                    const TableFile& file);

/// The running CPU's on x86, and that of `cpu` by the tree at `sysfs` on arm64. Empty if unknown.
std::string detect_cpu_id(const std::string& sysfs, int cpu);

}  // namespace libprof::inline v1
