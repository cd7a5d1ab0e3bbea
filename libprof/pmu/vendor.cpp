#include "libprof/pmu/vendor.hpp"

#include <algorithm>
#include <cstdlib>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/pmu/libpfm.hpp"
#include "libprof/pmu/state.hpp"

namespace libprof::inline v1 {
namespace {

bool belongs_to(const TableEvent& entry, const Pmu& pmu, const TableFile& file) {
  if (entry.unit.empty()) return pmu.is_core();
  // With a hybrid CPU's small cores turned off, the kernel has one PMU of the usual name.
  if (entry.unit == "cpu_core" && pmu.name() == "cpu") return true;
  // "hisi_sccl,ddrc" stands for hisi_sccl1_ddrc0 and its like.
  std::string pattern = entry.unit;
  std::replace(pattern.begin(), pattern.end(), ',', '*');
  if (pattern != entry.unit) pattern += '*';
  return pmu_name_matches(pattern, pmu.name()) &&
         (entry.compatible.empty() || id_matches(entry.compatible, pmu.identifier(), file.path));
}

}  // namespace

const Table& VendorNames::Source::table() const {
  return contents.get([&] { return read_table(file); });
}

std::string VendorNames::chosen_id() const {
  if (!options_.cpu_id.empty() || sysfs_.empty()) return options_.cpu_id;
  for (const char* variable : {"LIBPROF_CPUID", "PERF_CPUID"})
    if (const char* value = secure_getenv(variable); value && *value)
      return std::string{trim(value)};
  return {};
}

const std::string& VendorNames::cpu_id() const {
  return cpu_id_.get([&] {
    const std::string chosen = chosen_id();
    return chosen.empty() ? detect_cpu_id(sysfs_, 0) : chosen;
  });
}

std::string VendorNames::cpu_id_of(const Pmu& pmu) const {
  const bool has_own_id = pmu.is_hybrid() && !pmu.cpus().empty() && chosen_id().empty();
  return has_own_id ? detect_cpu_id(sysfs_, *pmu.cpus().begin()) : cpu_id();
}

std::vector<std::string> VendorNames::path() const {
  return options_.table_path ? *options_.table_path : default_table_path();
}

bool VendorNames::uses_libpfm() const {
  return options_.libpfm &&
         ((sysfs_ == "/sys" && chosen_id().empty()) || secure_getenv("LIBPFM_FORCE_PMU"));
}

const std::deque<VendorNames::Source>& VendorNames::sources(const std::string& cpu_id) const {
  const std::lock_guard lock{mutex_};
  if (const auto known = sources_.find(cpu_id); known != sources_.end()) return known->second;
  std::vector<TableFile> found = find_tables(path(), cpu_id);
  std::deque<Source>& added = sources_[cpu_id];
  for (TableFile& file : found) added.emplace_back().file = std::move(file);
  return added;
}

std::vector<const VendorNames::Source*> VendorNames::sources_for(const Pmu& pmu) const {
  std::vector<const Source*> chosen;
  if (!pmu.is_core() && !pmu.is_uncore() && pmu.kind() != PmuKind::other) return chosen;
  for (const Source& source : sources(cpu_id_of(pmu)))
    if (pmu.is_core() ? source.file.core_events : source.file.other_events)
      chosen.push_back(&source);
  return chosen;
}

std::optional<NamedEvent> VendorNames::find(const Pmu& pmu, std::string_view name) const {
  for (const Source* source : sources_for(pmu)) {
    const auto [first, last] = source->table().events.equal_range(to_lower(name));
    for (auto entry = first; entry != last; ++entry)
      if (belongs_to(entry->second, pmu, source->file)) return entry->second.event;
  }
  if ((pmu.is_core() || pmu.is_uncore()) && uses_libpfm()) return find_in_libpfm(pmu, name);
  return std::nullopt;
}

std::vector<NamedEvent> VendorNames::events(const Pmu& pmu) const {
  std::vector<NamedEvent> all;
  for (const Source* source : sources_for(pmu))
    for (const auto& entry : source->table().events)
      if (belongs_to(entry.second, pmu, source->file)) all.push_back(entry.second.event);
  if (all.empty() && (pmu.is_core() || pmu.is_uncore()) && uses_libpfm()) return list_libpfm(pmu);
  return all;
}

const std::vector<MetricDefinition>& VendorNames::metrics(const std::vector<Pmu>& cores) const {
  return metrics_.get([&] {
    std::vector<MetricDefinition> all;
    std::map<std::string, size_t> indexes;
    const auto gather = [&](const std::string& id, const std::string& pmu) {
      for (const Source& source : sources(id)) {
        if (!source.file.metrics) continue;
        for (MetricDefinition metric : source.table().metrics) {
          if (metric.pmu.empty()) metric.pmu = pmu;
          const auto [place, is_new] =
              indexes.try_emplace(metric.pmu + "/" + to_lower(metric.name), all.size());
          if (is_new) all.push_back(metric);
          // `perf list -j` repeats a metric for each of its groups.
          std::vector<std::string>& groups = all[place->second].groups;
          if (!is_new) groups.insert(groups.end(), metric.groups.begin(), metric.groups.end());
        }
      }
    };
    // On big.LITTLE a table's formulas hold only for the kind of core that it was written for.
    if (std::all_of(cores.begin(), cores.end(),
                    [&](const Pmu& core) { return cpu_id_of(core) == cpu_id(); }))
      gather(cpu_id(), "");
    else
      for (const Pmu& core : cores) gather(cpu_id_of(core), core.name());
    for (MetricDefinition& metric : all) {
      std::sort(metric.groups.begin(), metric.groups.end());
      metric.groups.erase(std::unique(metric.groups.begin(), metric.groups.end()),
                          metric.groups.end());
    }
    return all;
  });
}

const std::vector<std::string>& VendorNames::files() const {
  return files_.get([&] {
    std::vector<std::string> paths;
    for (const Source& source : sources(cpu_id())) paths.push_back(source.file.path);
    return paths;
  });
}

std::string VendorNames::advice() const {
  const std::string id = printable(cpu_id());
  const std::string places = printable(join(path(), ":"));
  std::string text;
  if (!files().empty())
    text = str_format("It is not in the tables for this CPU (the first of {} is {})",
                      files().size(), printable(files()[0]));
  else if (id.empty())
    text = "No table of the vendor's names was chosen, as the CPU is unknown (set $LIBPROF_CPUID)";
  else
    text = str_format("There is no table of the vendor's names for {} in '{}'", id, places);
  if (uses_libpfm()) str_append(text, ", and {}", libpfm_status());
  str_append(text,
             ".\nTo get a table, build libprof with -Dvendor_tables=intel,arm,amd. Or clone the "
             "vendor's repository (https://github.com/intel/perfmon, "
             "https://github.com/ARM-software/data), copy Linux's tools/perf/pmu-events, or save "
             "'perf list -j' as {}.json, into ~/.local/share/libprof/events or a folder in "
             "$LIBPROF_EVENT_PATH.",
             id.empty() ? "CPUID" : id);
  return text;
}

}  // namespace libprof::inline v1
