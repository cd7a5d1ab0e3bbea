#pragma once

#include <deque>
#include <map>
#include <optional>

#include "libprof/sampling/merge_queue.hpp"

namespace libprof::inline v1 {

/// The periods that samples are to have when they leave the queue, by the samples' times.
using NewPeriods = std::map<uint64_t, uint64_t>;

/// Shares out the periods of the samples that one CPU's ring had no room for; overflows.hpp says
/// why. The samples are all of one event, and have times and periods.
class GapFiller {
 public:
  /// The reserve clock takes one sample for every `reserve_ratio` ordinary ones; 0 means that there
  /// is no reserve. Lost periods that its samples cannot account for are added to the last
  /// `neighbours` samples before the gap.
  GapFiller(double reserve_ratio, size_t neighbours)
      : reserve_ratio_(reserve_ratio), most_neighbours_(neighbours) {}

  /// For a sample that has gone into the queue.
  void note_sample(const Record& record);
  void keep_reserve_sample(const Record& record);

  /// Closes the gap between the last sample and `until`. `lost` is the ring's total so far, and
  /// nothing if the kernel does not tell.
  void close_gap(std::optional<uint64_t> lost, uint64_t until, MergeQueue& queue,
                 NewPeriods& periods);
  /// The time of the first sample that `close_gap` may change or add. The stream must stay before
  /// it while a gap is open.
  uint64_t first_affected() const;

  /// The number of lost samples whose periods were added to other samples.
  uint64_t redistributed() const { return made_up_for_; }
  /// How many of those were lost while the reserve was sampling evenly. They do not count as a
  /// loss.
  uint64_t covered() const { return covered_; }
  uint64_t uncovered() const { return std::max(lost_, made_up_for_) - covered_; }

 private:
  struct Neighbour {
    uint64_t time;
    uint64_t period;
  };

  double reserve_ratio_;
  size_t most_neighbours_;
  std::deque<Neighbour> neighbours_;
  std::deque<OwnedRecord> reserve_;  // since the last sample
  uint64_t last_time_ = 0;
  double mean_period_ = 0;
  uint64_t lost_ = 0;
  uint64_t made_up_for_ = 0;
  uint64_t covered_ = 0;
};

}  // namespace libprof::inline v1
