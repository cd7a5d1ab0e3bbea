#pragma once

#include <libprof/header_features.hpp>
#include <libprof/profile_sample.hpp>

namespace libprof::inline v1 {

/// The key of the tag that names a sample's kind of core.
constexpr std::string_view core_tag = "core";

/// On a hybrid CPU each kind of core has its own PMU, so the user's "cycles" is recorded as
/// "cpu_core/cycles/" and "cpu_atom/cycles/". This puts such events together again.
struct MergedEvents {
  struct Part {
    /// An index of `events`.
    uint32_t event = 0;
    /// The name of its PMU. Empty unless it is merged with another.
    std::string core;
  };

  /// Without `merge`, each recorded event stays by itself.
  MergedEvents(std::span<const RecordedEvent> recorded, bool merge);

  /// With their names and groups.
  std::vector<ProfileEvent> events;
  /// By recorded event.
  std::vector<Part> parts;
};

}  // namespace libprof::inline v1
