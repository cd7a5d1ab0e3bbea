// The parts of Accumulator that make its sums smaller.

#include <algorithm>
#include <cmath>

#include "libprof/profile/model/accumulator.hpp"

namespace libprof::inline v1 {
namespace {

// With their indexes, and with the room that both have to spare.
constexpr size_t bytes_per_stack_node = 80;
constexpr size_t bytes_per_sum = 160;
constexpr size_t bytes_per_context = 200;

/// Scales whole numbers so that their roundings cancel: most sums hold a sample or two.
class FairScale {
 public:
  uint64_t operator()(uint64_t value, double share) {
    const double exact = static_cast<double>(value) * share + carried_;
    carried_ = exact - std::floor(exact);
    return static_cast<uint64_t>(exact);
  }

 private:
  double carried_ = 0.5;
};

}  // namespace

size_t Accumulator::byte_count() const {
  return data_.stacks.size() * bytes_per_stack_node + data_.sums.size() * bytes_per_sum +
         data_.contexts.size() * bytes_per_context + data_.tags->byte_count();
}

void Accumulator::rebuild(
    const std::function<DetailLoss(ProfileSum&, const SampleContext&)>& decide) {
  std::vector<ProfileSum> sums = std::move(data_.sums);
  const std::vector<SampleContext> contexts = std::move(data_.contexts);
  const std::shared_ptr<const TagPool> tags_of_contexts = data_.tags;
  const std::vector<StackNode> stacks = data_.stacks;
  tables_.clear();

  std::vector<uint32_t> moved(stacks.size());
  std::vector<uint32_t> path;
  const auto move_stack = [&](uint32_t node) {
    for (; node && !moved[node]; node = stacks[node].parent) path.push_back(node);
    uint32_t copy = moved[node];
    for (; !path.empty(); path.pop_back())
      copy = moved[path.back()] = tables_.stack(copy, stacks[path.back()].frame);
    return copy;
  };
  for (ProfileSum& sum : sums) {
    SampleContext context = contexts[sum.context];
    const DetailLoss fate = decide(sum, context);
    if (fate == DetailLoss::dropped) continue;
    if (fate != DetailLoss::whole)
      context = {.event = context.event,
                 .tags = context.tags,
                 .comm = context.comm,
                 .access = context.access};
    if (fate == DetailLoss::without_tags) context.tags = {};
    sum.context = tables_.context(context);
    sum.stack = fate == DetailLoss::without_callers && sum.stack ? tables_.stack(0, sum.frame)
                                                                 : move_stack(sum.stack);
    tables_.add(sum);
  }
}

void Accumulator::decay(double share) {
  fold();
  if (share == 0) timeline_ = {};
  struct Scales {
    Weight before;
    FairScale samples;
    FairScale period;
  };
  std::vector<Scales> events;
  for (const ProfileEvent& event : data_.events) events.push_back({event.total});
  rebuild([&](ProfileSum& sum, const SampleContext& context) {
    Scales& event = events[context.event];
    sum.weight = {event.samples(sum.weight.samples, share), event.period(sum.weight.period, share)};
    // A sum whose sample count has decayed to 0 is kept until its period is small too, so that
    // shares change smoothly.
    const uint64_t faint = event.before.period / std::max<uint64_t>(event.before.samples, 1) / 16;
    return sum.weight.samples || sum.weight.period > faint ? DetailLoss::whole
                                                           : DetailLoss::dropped;
  });
}

Accumulator::DetailLoss Accumulator::shrink(size_t bytes) {
  fold();
  const auto share_of = [this](const ProfileSum& sum) {
    const uint64_t total = data_.events[data_.contexts[sum.context].event].total.period;
    return static_cast<double>(sum.weight.period) / static_cast<double>(total + 1);
  };
  DetailLoss worst = DetailLoss::whole;
  for (const DetailLoss fate :
       {DetailLoss::without_thread, DetailLoss::without_tags, DetailLoss::without_callers}) {
    if (byte_count() <= bytes) break;
    // Tags are dropped only if they take much memory. A few cost little and say much, but tags that
    // never repeat would push out every stack.
    if (fate == DetailLoss::without_tags && data_.tags->byte_count() < bytes / 8) continue;
    std::sort(data_.sums.begin(), data_.sums.end(),
              [&](const auto& a, const auto& b) { return share_of(a) > share_of(b); });
    rebuild([&](const ProfileSum&, const SampleContext&) {
      return byte_count() < bytes / 2 ? DetailLoss::whole : fate;
    });
    worst = fate;
  }
  return worst;
}

}  // namespace libprof::inline v1
