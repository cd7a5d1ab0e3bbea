#pragma once

// Asks the kernel what the PMUs can do, by counting events on the calling thread for a moment.

#include <span>

#include <libprof/event.hpp>

#include "libprof/opening/opener.hpp"

namespace libprof::inline v1 {

/// Whether the kernel counts it without a hardware counter.
bool is_software(const Encoding& encoding);

/// To count, not sample, one encoding of an event, and read it with its group and its times.
OpenRequest counting_request(const Event& event, const Encoding& encoding);

enum class Fit {
  yes,
  unknown,     // the kernel takes the group, and this thread cannot run it to see
  never_runs,  // the kernel takes the group, but cannot schedule it
  refused,
};

/// Members that fail to open even alone are ignored. A `pinned` trial takes priority over
/// multiplexed events, and so tells whether the group can ever run, not whether it can run now.
Fit try_group(std::span<const OpenRequest> members, bool pinned = false);

/// What comes of counting an event by itself, on any of its PMUs.
enum class Availability {
  works,
  absent,
  /// Any code should trigger the event, yet it stays at 0, as when a hypervisor filters events.
  silent,
  /// For another reason, such as a lack of privileges.
  fails,
};
Availability try_event(const Event& event);

/// Whether even the few instructions of a trial must count some: cycles, instructions or branches.
bool must_count_nonzero(const Event& event);

/// The same events and groups, each without the kinds of core that cannot count it while another
/// kind can. The opener gets a note for each.
EventList on_capable_cores(const EventList& events, Opener& opener);

}  // namespace libprof::inline v1
