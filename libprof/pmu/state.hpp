#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include <libprof/pmu.hpp>

#include "libprof/base/lazy.hpp"
#include "libprof/base/state_access.hpp"

namespace libprof::inline v1 {

class VendorNames;

struct Pmu::State {
  std::string name;
  uint32_t type = 0;
  PmuKind kind = PmuKind::other;
  bool hybrid = false;
  CpuList cpus;
  std::string folder;  // empty for a PMU in memory
  std::shared_ptr<const VendorNames> vendor;

  Lazy<std::string> alias;
  Lazy<std::string> identifier;
  Lazy<std::map<std::string, std::string>> capabilities;
  Lazy<std::vector<PmuFormat>> formats;
  Lazy<std::vector<std::string>> event_files;
  std::vector<NamedEvent> described_events;
  mutable std::atomic<uint64_t> missing_features = 0;

  /// An event that the kernel or the description names: never one of the vendor's.
  std::optional<NamedEvent> own_event(std::string_view event) const;
};

struct PmuCatalog::State {
  std::string root;
  std::shared_ptr<const VendorNames> vendor;

  Lazy<std::vector<std::string>> all_names;
  Lazy<std::vector<std::string>> all_core_names;
  mutable std::mutex mutex;
  mutable std::map<std::string, Pmu> loaded;

  std::string folder_of(std::string_view name) const;
  const std::vector<std::string>& names() const;
  const std::vector<std::string>& core_names() const;
  /// By its exact name.
  std::optional<Pmu> load(const std::string& name) const;
  /// The PMUs whose own events include `event`. It loads no others.
  std::vector<Pmu> owners_of(std::string_view event) const;
};

std::shared_ptr<Pmu::State> describe_pmu(PmuDescription description);

/// Whoever opens events notes here what the kernel refused, so that it is not tried again.
void note_missing(const Pmu& pmu, PmuFeature feature) noexcept;

/// Whether it is a kind of core whose CPUs are all offline. Its empty `cpus` then means none.
bool is_offline(const Pmu& pmu);

bool is_auxtrace_name(std::string_view name);

/// The name that all boxes of one uncore PMU share, such as "uncore_imc" for uncore_imc_3.
std::string without_box_number(const Pmu& pmu);

/// Whether `pattern` means the PMU `name`: see PmuCatalog::match.
bool pmu_name_matches(std::string_view pattern, std::string_view name);

/// The events in a PMU's sysfs folder, without the files that only describe them.
std::vector<std::string> list_event_files(const std::string& pmu_folder);

/// A one-value file that a PMU may lack. Throws if it is there but cannot be read.
std::optional<std::string> read_pmu_file(const std::string& path);

/// Throws for a file of sysfs or a table that makes no sense.
[[noreturn]] void fail_malformed(std::string_view path, std::string_view problem);

}  // namespace libprof::inline v1
