#include "libprof/sampling/gap_filler.hpp"

#include <algorithm>
#include <cmath>

namespace libprof::inline v1 {
namespace {

/// A thread gives its first reserve sample only after a whole period, so young threads give fewer
/// than their time would. No reserve sample then stands for more than this many of its periods.
constexpr double most_reserve_periods = 2;

uint64_t rounded(double period) {
  return static_cast<uint64_t>(std::min(std::round(period), 1e18));
}

}  // namespace

void GapFiller::note_sample(const Record& record) {
  last_time_ = *record.time();
  if (neighbours_.size() == most_neighbours_) neighbours_.pop_front();
  neighbours_.push_back({last_time_, *record.sample()->period()});
  while (!reserve_.empty() && *reserve_.front()->time() <= last_time_) reserve_.pop_front();
}

void GapFiller::keep_reserve_sample(const Record& record) {
  if (*record.time() > last_time_) reserve_.emplace_back(record);
}

uint64_t GapFiller::first_affected() const {
  if (!neighbours_.empty()) return neighbours_.front().time;
  return reserve_.empty() ? UINT64_MAX : *reserve_.front()->time();
}

void GapFiller::close_gap(std::optional<uint64_t> lost, uint64_t until, MergeQueue& queue,
                          NewPeriods& periods) {
  lost_ = std::max(lost_, lost.value_or(0));
  if (!neighbours_.empty()) {
    mean_period_ = 0;
    for (const Neighbour& sample : neighbours_)
      mean_period_ += static_cast<double>(sample.period) / static_cast<double>(neighbours_.size());
  }
  const uint64_t given = queue.popped_time();
  std::erase_if(neighbours_, [given](const Neighbour& sample) { return sample.time <= given; });
  std::erase_if(reserve_, [given](const OwnedRecord& sample) { return *sample->time() <= given; });
  const auto in_gap = std::partition_point(
      reserve_.begin(), reserve_.end(), [until](auto& sample) { return *sample->time() <= until; });
  const auto reserves = static_cast<double>(in_gap - reserve_.begin());
  const uint64_t missing =
      lost ? *lost - std::min(*lost, made_up_for_) : rounded(reserves * reserve_ratio_);
  // If no sample can take the lost periods, they are carried over to the next gap.
  if (missing == 0 || mean_period_ == 0 || (reserves == 0 && neighbours_.empty())) return;

  // `all`, `reach` and `for_reserves` are numbers of missing samples, not periods.
  const auto all = static_cast<double>(missing);
  const double reach = most_reserve_periods * reserve_ratio_;
  const double for_reserves = neighbours_.empty() ? all : std::min(all, reserves * reach);
  for (auto sample = reserve_.begin(); sample != in_gap; ++sample) {
    queue.push(**sample);
    periods[*(*sample)->time()] = rounded(for_reserves / reserves * mean_period_);
  }
  if (for_reserves < all)
    for (const Neighbour& sample : neighbours_)
      periods[sample.time] = sample.period + rounded((all - for_reserves) * mean_period_ /
                                                     static_cast<double>(neighbours_.size()));
  made_up_for_ += missing;
  covered_ += rounded(std::min(all, (reserves + 1) * reach));
  reserve_.erase(reserve_.begin(), in_gap);
  neighbours_.clear();
}

}  // namespace libprof::inline v1
