#pragma once

// The events that the kernel's ABI numbers, so that they have the same name on every machine.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <libprof/event.hpp>

namespace libprof::inline v1 {

struct GenericCode {
  uint32_t type = 0;
  uint64_t config = 0;
};

struct GenericName {
  std::string_view name;
  std::string_view alias;
  std::string_view constant;  // in the kernel's header, after PERF_COUNT_
  std::string_view description;
};

/// Indexed by config, or by ToolEvent.
std::span<const GenericName> hardware_names();
std::span<const GenericName> software_names();
std::span<const GenericName> tool_names();

/// A hardware, software or cache event, by any of its spellings.
std::optional<GenericCode> find_generic(std::string_view name);
std::optional<ToolEvent> find_tool(std::string_view name);

/// Empty if the code has no name.
std::string generic_name(GenericCode code);
/// The kernel header's constants for the code, or empty.
std::string generic_constant(GenericCode code);
/// The configs of the cache events that exist.
std::vector<uint64_t> cache_configs();
std::string describe_cache(uint64_t config);

/// On a hybrid machine, the upper half of such a type's config chooses the core PMU.
inline bool has_extended_type(uint32_t type) {
  return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE;
}

/// Whether an event counts nanoseconds.
inline bool is_clock(const Attr& attr) {
  return attr->type == PERF_TYPE_SOFTWARE &&
         (attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

/// What stands for the PMU of `type` where it is not in sysfs, or need not be read.
Pmu stand_in_pmu(uint32_t type);

}  // namespace libprof::inline v1
