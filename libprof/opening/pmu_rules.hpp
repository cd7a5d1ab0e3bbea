#pragma once

// What particular PMUs demand of an attr, beyond what perf_event_open(2) says.

#include <optional>
#include <string>

#include "libprof/opening/opener.hpp"

namespace libprof::inline v1 {

/// Opens the event. If its PMU refuses the attr but is known to count the same thing with a
/// different one, that one is tried next. `attr` is left as it was last tried. On failure the
/// result is empty and errno is set.
Descriptor open_by_pmu_rules(Attr& attr, bool may_exclude_guest, const Place& place, int group_fd);

/// "cause; way out", if one of these rules explains the failure.
std::optional<std::string> broken_pmu_rule(const Attr& attr, const Place& place, int error);

/// Whether it is one of AMD's PMUs for instruction-based sampling.
bool is_ibs(const Pmu& pmu);

}  // namespace libprof::inline v1
