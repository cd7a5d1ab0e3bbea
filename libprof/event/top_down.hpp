#pragma once

// Since Ice Lake, Intel's top-down events are shares of the `slots` counter, and the kernel opens
// them only in a group that `slots` leads.

#include <optional>

#include <libprof/event.hpp>

namespace libprof::inline v1 {

/// For such an event, and for `slots` itself: `slots` with the same modifiers.
std::optional<Event> top_down_leader(const Event& event);

/// Whether it is such an event, or `slots`. Neither can take samples in such a group.
bool is_top_down(const Event& event);
/// Whether it is such an event, and not `slots`.
bool is_share_of_slots(const Event& event);

/// Gives each such event its leader, and gathers those that stand alone into one group.
EventList regroup_top_down(const EventList& list);

}  // namespace libprof::inline v1
