#pragma once

// Which events a sampler takes on this machine.

#include <libprof/sampler.hpp>

#include "libprof/opening/opener.hpp"

namespace libprof::inline v1 {

/// The hardware event to try when none is named. Nothing if the machine cannot count cycles.
std::optional<EventList> default_hardware_event(const SamplerOptions& options);

/// The events as this machine can sample them: with a clock for cycles that it does not have, only
/// on the kinds of core that are capable of each, and with the weak groups split that do not fit.
/// The opener gets a note for each change. Throws for a group that would never be scheduled.
EventList fit_to_machine(const EventList& events, Opener& opener);

/// The kernel groups that a group stands for: one on each PMU that has some of its events. The
/// software events are in each.
std::vector<std::vector<Event>> split_by_pmu(const EventGroup& group);

}  // namespace libprof::inline v1
