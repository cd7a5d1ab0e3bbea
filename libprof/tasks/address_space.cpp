#include "libprof/tasks/address_space.hpp"

#include <algorithm>
#include <utility>

namespace libprof::inline v1 {

Mapping mapping_of(const MmapRecord& record) {
  return {.start = record.start,
          .end = record.start + std::min(record.length, UINT64_MAX - record.start),
          .file_offset = record.file_offset,
          .executable = record.executable};
}

void AddressSpace::insert(const Mapping& mapping) {
  if (mapping.end <= mapping.start) return;
  if (by_end_.use_count() > 1) by_end_ = std::make_shared<ByEnd>(*by_end_);
  ByEnd& by_end = *by_end_;
  auto next = by_end.upper_bound(mapping.start);
  while (next != by_end.end() && next->second.start < mapping.end) {
    Mapping& old = next->second;
    if (old.start < mapping.start) {
      Mapping below = old;
      below.end = mapping.start;
      by_end.emplace_hint(next, below.end, below);
    }
    if (old.end > mapping.end) {
      old.file_offset += mapping.end - old.start;
      old.start = mapping.end;
      break;
    }
    next = by_end.erase(next);
  }
  by_end.emplace_hint(next, mapping.end, mapping);
}

const Mapping* AddressSpace::find(uint64_t address) const {
  const auto find_in = [&](const ByEnd& by_end) {
    const auto found = by_end.upper_bound(address);
    return found != by_end.end() && found->second.start <= address ? &found->second : nullptr;
  };
  const Mapping* found = find_in(*by_end_);
  return found || !before_exec_ ? found : find_in(*before_exec_);
}

void AddressSpace::begin_exec() {
  before_exec_ = std::exchange(by_end_, std::make_shared<ByEnd>());
}

size_t AddressSpace::own_size() const {
  const auto part_of = [](const auto& by_end) {
    return by_end ? by_end->size() / static_cast<size_t>(by_end.use_count()) : 0;
  };
  return part_of(by_end_) + part_of(before_exec_);
}

}  // namespace libprof::inline v1
