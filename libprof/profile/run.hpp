#pragma once

#include <algorithm>
#include <bit>

#include "libprof/profile/profile_data.hpp"

namespace libprof::inline v1 {

/// Notes where and when a profile's samples are taken.
class RunTracker {
 public:
  /// The recording must outlive it.
  RunTracker(const Recording& recording, bool /*detailed*/) : recording_(&recording) {}
  /// For a live session, which starts now.
  RunTracker(std::span<const RecordedEvent> events, bool detailed);

  /// The start of the slice of time that holds a sample. Slices widen as the run goes on, so a day
  /// has some 4,600 of them, and each lies within one of any later width.
  uint64_t slice_of(std::optional<uint64_t> time) {
    if (!time) return 0;
    if (!span_.last) origin_ = *time;
    span_ = {std::min(span_.first, *time), std::max(span_.last, *time)};
    // A wait is known when it ends, and may have begun before the first sample.
    if (*time < origin_) return *time - *time % width_at(origin_ - *time);
    return *time - (*time - origin_) % width_at(*time - origin_);
  }

  /// For a live session that has dropped its samples so far.
  void restart();

  /// Fills in `runs`, `span` and `time_step`. `quantum` is the width of the key `time`.
  void describe(ProfileData& data, uint64_t quantum) const;

 private:
  static uint64_t width_at(uint64_t elapsed) {
    constexpr uint64_t millisecond = 1'000'000;
    return std::bit_floor(elapsed / millisecond / 256 | 1) * millisecond;
  }

  const Recording* recording_ = nullptr;
  ProfileData::Run live_;
  uint64_t origin_ = 0;
  TimeRange span_{UINT64_MAX, 0};
};

}  // namespace libprof::inline v1
