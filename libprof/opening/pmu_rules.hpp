#pragma once

// What particular PMUs demand of an attr, beyond what perf_event_open(2) says.

#include <optional>
#include <string>

#include "libprof/opening/opener.hpp"

namespace libprof::inline v1 {

/// Opens the event. Where its PMU counts the same thing only if it is asked otherwise, that is
/// tried next, and `attr` is left as it was tried last. Empty, with errno set, on failure.
Descriptor open_by_pmu_rules(Attr& attr, bool may_exclude_guest, const Place& place, int group_fd);

/// "cause; way out", if one of these rules explains the failure.
std::optional<std::string> broken_pmu_rule(const Attr& attr, const Place& place, int error);

/// Whether it is one of AMD's PMUs for instruction-based sampling.
bool is_ibs(const Pmu& pmu);

}  // namespace libprof::inline v1
