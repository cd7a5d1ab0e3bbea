// The parts of Accumulator that make its sums smaller.

#include <algorithm>
#include <cmath>

#include "libprof/profile/accumulator.hpp"

namespace libprof::inline v1 {
namespace {

// With their indexes, and with the room that both have to spare.
constexpr size_t bytes_per_stack_node = 80;
constexpr size_t bytes_per_cell = 160;
constexpr size_t bytes_per_context = 200;

/// Scales whole numbers so that their roundings cancel: most cells hold a sample or two.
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
  return data_.stacks.size() * bytes_per_stack_node + data_.cells.size() * bytes_per_cell +
         data_.contexts.size() * bytes_per_context;
}

void Accumulator::rebuild(const std::function<Fate(ProfileData::Cell&)>& decide) {
  std::vector<ProfileData::Cell> cells = std::move(data_.cells);
  const std::vector<ProfileData::Context> contexts = std::exchange(data_.contexts, {});
  const std::vector<StackNode> stacks = data_.stacks;
  sums_.clear();
  stacks_.clear();
  context_indexes_.clear();
  for (ProfileEvent& event : data_.events) event.total = {};

  std::vector<uint32_t> moved(stacks.size());
  std::vector<uint32_t> path;
  const auto move_stack = [&](uint32_t node) {
    for (; node && !moved[node]; node = stacks[node].parent) path.push_back(node);
    uint32_t copy = moved[node];
    for (; !path.empty(); path.pop_back())
      copy = moved[path.back()] = stacks_.push(copy, stacks[path.back()].frame);
    return copy;
  };
  for (ProfileData::Cell& cell : cells) {
    const Fate fate = decide(cell);
    if (fate == Fate::dropped) continue;
    ProfileData::Context context = contexts[cell.key.context];
    if (fate != Fate::whole)
      context = {.event = context.event,
                 .comm = context.comm,
                 .label = context.label,
                 .detail = context.detail};
    ProfileData::CellKey key = cell.key;
    key.context = context_index(context);
    key.stack = fate == Fate::without_callers && key.stack ? stacks_.push(0, key.site)
                                                           : move_stack(key.stack);
    sums_[key] += cell.weight;
    data_.events[context.event].total += cell.weight;
  }
}

void Accumulator::decay(double share) {
  fold();
  const std::vector<ProfileData::Context> contexts = data_.contexts;
  struct Scales {
    Weight before;
    FairScale samples;
    FairScale period;
  };
  std::vector<Scales> events;
  for (const ProfileEvent& event : data_.events) events.push_back({event.total});
  rebuild([&](ProfileData::Cell& cell) {
    Scales& event = events[contexts[cell.key.context].event];
    cell.weight = {event.samples(cell.weight.samples, share),
                   event.period(cell.weight.period, share)};
    // Without a sample it fades on for a while, so that shares change smoothly.
    const uint64_t faint = event.before.period / std::max<uint64_t>(event.before.samples, 1) / 16;
    return cell.weight.samples || cell.weight.period > faint ? Fate::whole : Fate::dropped;
  });
}

Accumulator::Fate Accumulator::shrink(size_t bytes) {
  fold();
  const auto share_of = [this](const ProfileData::Cell& cell) {
    const uint64_t total = data_.events[data_.contexts[cell.key.context].event].total.period;
    return static_cast<double>(cell.weight.period) / static_cast<double>(total + 1);
  };
  Fate worst = Fate::whole;
  for (const Fate fate : {Fate::without_thread, Fate::without_callers}) {
    if (byte_count() <= bytes) break;
    std::sort(data_.cells.begin(), data_.cells.end(),
              [&](const auto& a, const auto& b) { return share_of(a) > share_of(b); });
    rebuild(
        [&](const ProfileData::Cell&) { return byte_count() < bytes / 2 ? Fate::whole : fate; });
    worst = fate;
  }
  return worst;
}

}  // namespace libprof::inline v1
