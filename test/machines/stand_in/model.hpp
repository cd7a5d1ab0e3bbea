#pragma once

// A machine as its file describes it. ../README.md has the format.

#include <linux/perf_event.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace stand_in {

/// One test of an event's field, such as `precise_ip>2`.
struct Condition {
  std::string field;
  std::string relation;
  std::vector<uint64_t> values;
};

/// A line that applies to the events for which all of its conditions hold.
struct Rule {
  std::vector<Condition> conditions;
  std::string value;
};

struct Pmu {
  std::string name;
  uint32_t type = 0;
  /// Absent if the PMU has no file `cpus`, and so serves all.
  std::optional<std::set<int>> cpus;
  /// The lines of each keyword, in their order.
  std::map<std::string, std::vector<Rule>> rules;
  /// A generic event's code, or minus its errno, by its name.
  std::map<std::string, int64_t> generic;
  /// The codes that have a counter of their own.
  std::vector<uint64_t> fixed;
  int counters = 8;
  uint64_t code_mask = UINT64_MAX;
  bool takes_unnamed = false;
  bool overlooks_disabled = false;

  bool serves(int cpu) const { return cpu < 0 || !cpus || cpus->contains(cpu); }
  /// Whether the real kernel provides its events.
  bool is_real() const {
    return type == PERF_TYPE_SOFTWARE || type == PERF_TYPE_TRACEPOINT ||
           type == PERF_TYPE_BREAKPOINT;
  }
};

struct Model {
  std::string cpuid;
  std::string release;
  bool extended_type = true;
  bool unprivileged = false;
  bool watchdog = false;
  std::set<int> online;
  /// The refusals that precede any PMU's.
  std::vector<Rule> refusals;
  std::vector<Pmu> pmus;
  /// By absolute path.
  std::map<std::string, std::string> files;
};

/// Throws std::runtime_error, which names the line.
Model load_model(const std::string& path);

/// Zero for "ok". Throws for a name that is no errno's.
int errno_named(const std::string& name);
/// "0-3,8"
std::set<int> parse_list(const std::string& text);
/// perf's name for the lower half of a generic event's config, or nothing.
std::string generic_name(uint32_t type, uint32_t config);

/// Gives this process a mount namespace with the model's files. Throws if it may not have one.
void mount_files(const Model& model);

}  // namespace stand_in
