#include "libprof/tags/tag_watch.hpp"

#include <algorithm>

#include "libprof/tags/thread_tags.hpp"

namespace libprof::inline v1 {

TagWatch::TagWatch(std::vector<RingHead> rings)
    : registry_(per_process<TagRegistry>()), rings_(std::move(rings)) {
  const std::lock_guard lock{registry_.mutex};
  registry_.watches.push_back(this);
  try {
    publish_rings();
  } catch (...) {
    registry_.watches.pop_back();
    throw;
  }
}

TagWatch::~TagWatch() {
  const std::lock_guard lock{registry_.mutex};
  std::erase(registry_.watches, this);
  publish_rings();
  if (registry_.watches.empty()) registry_.forget_before(UINT64_MAX);
}

void TagWatch::publish_rings() {
  std::vector<RingHead> heads;
  for (const TagWatch* watch : registry_.watches)
    heads.insert(heads.end(), watch->rings_.begin(), watch->rings_.end());
  auto rings = registry_.watches.empty() ? nullptr : std::make_unique<const WatchedRings>(heads);
  for (const auto& [tid, thread] : registry_.by_tid) thread->watch(rings.get());
  registry_.rings = std::move(rings);
}

std::optional<Tags> TagWatch::at(int tid, uint64_t time) const {
  const std::lock_guard lock{registry_.mutex};
  const auto found = registry_.by_tid.find(tid);
  if (found == registry_.by_tid.end()) return Tags{};
  // Holding the registry's mutex keeps this ThreadTags from being reused for another thread.
  return found->second->at(time);
}

void TagWatch::forget_before(uint64_t time) {
  const std::lock_guard lock{registry_.mutex};
  horizon_ = time;
  for (const TagWatch* watch : registry_.watches) time = std::min(time, watch->horizon_);
  registry_.forget_before(time);
}

}  // namespace libprof::inline v1
