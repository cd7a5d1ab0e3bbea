#pragma once

#include <functional>

#include "libprof/counting/count_layout.hpp"
#include "libprof/opening/trial.hpp"

namespace libprof::inline v1 {

/// Encodings that are opened as one kernel group, at each place of the target.
struct PlannedGroup {
  struct Member {
    size_t row;
    const Encoding* encoding;  // owned by the row's event
    OpenRequest request;
  };

  std::vector<Member> members;
  bool forced = false;
  /// Groups of one PMU have different passes, so that those of one pass never compete.
  size_t pass = 0;

  /// The first member that needs a hardware counter, or else the first.
  const Encoding& principal() const;
};

using FitTest = std::function<Fit(std::span<const PlannedGroup::Member>)>;

/// `try_group` of their requests.
Fit try_on_pmu(std::span<const PlannedGroup::Member> members);

/// Packs `events`, which are the first of `rows`, into as few groups as fit. The rows of a forced
/// group that is refused get a failure. With `mix`, software events join the hardware ones if these
/// are a single group: one read then gives all, but they are multiplexed together.
std::vector<PlannedGroup> plan_groups(const EventList& events, std::vector<CountRow>& rows,
                                      bool mix, const FitTest& fit = try_on_pmu);

}  // namespace libprof::inline v1
