#pragma once

#include <map>
#include <vector>

#include "libprof/metric/binder.hpp"

namespace libprof::inline v1 {

/// Arranges the events of metrics into few groups that fit their PMUs. It names events by their
/// index in the binder.
class GroupPacker {
 public:
  GroupPacker(MetricBinder& binder, const MetricOptions& options);

  /// Places one metric's events, and returns the group of each.
  std::map<size_t, size_t> place(const std::vector<size_t>& events, bool together);

  // These are for when all is placed.
  EventList list() const;
  /// The event's index in `list()`.
  size_t position(size_t group, size_t event) const;
  std::optional<size_t> any_position(size_t event) const;

 private:
  struct Group {
    enum class Kind { fixed, packed, top_down };

    Kind kind = Kind::fixed;
    std::string pmus;
    std::vector<size_t> events;
  };

  size_t place_alone(size_t event);
  size_t place_top_down(size_t event, const Event& leader);
  size_t place_together(const std::string& pmus, std::span<const size_t> events);

  MetricBinder& binder_;
  const MetricOptions& options_;
  std::vector<Group> groups_;  // those of `options_.events` first
};

}  // namespace libprof::inline v1
