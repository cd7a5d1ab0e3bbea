#pragma once

#include <libprof/profile.hpp>

namespace libprof::inline v1 {

/// Which of another profile's events, among those with samples, can be compared with this one: that
/// of its name, or else of its name without modifiers, or else for a clock any clock.
std::optional<size_t> matching_event(const ProfileEvent& event,
                                     std::span<const ProfileEvent> others);

}  // namespace libprof::inline v1
