#pragma once

#include <algorithm>
#include <bit>

#include <libprof/sample_filter.hpp>

namespace libprof::inline v1 {

/// Cuts a run into slices of time, by which a detailed profile keeps its samples apart.
class Timeline {
 public:
  /// The start of the slice that holds a time. Slices widen as the run goes on, so a day has some
  /// 4,600 of them, and each lies within one of any later width.
  uint64_t slice_of(uint64_t time) {
    if (!time) return 0;
    if (!range_.last) origin_ = time;
    range_ = {std::min(range_.first, time), std::max(range_.last, time)};
    // A wait is known when it ends, and may have begun before the first sample.
    if (time < origin_) return time - time % width_at(origin_ - time);
    return time - (time - origin_) % width_at(time - origin_);
  }

  /// Of the times so far. Its end is 0 if there were none.
  TimeRange range() const { return range_; }
  uint64_t widest_slice() const { return width_at(range_.last - range_.first); }

 private:
  static uint64_t width_at(uint64_t elapsed) {
    constexpr uint64_t millisecond = 1'000'000;
    return std::bit_floor(elapsed / millisecond / 256 | 1) * millisecond;
  }

  uint64_t origin_ = 0;
  TimeRange range_{UINT64_MAX, 0};
};

}  // namespace libprof::inline v1
