#include "libprof/replay/address_space.hpp"

namespace libprof::inline v0 {

void AddressSpace::insert(const Mapping& mapping) {
  if (mapping.end <= mapping.start) return;
  auto next = by_end_.upper_bound(mapping.start);
  while (next != by_end_.end() && next->second.start < mapping.end) {
    Mapping& old = next->second;
    if (old.start < mapping.start) {
      Mapping below = old;
      below.end = mapping.start;
      by_end_.emplace_hint(next, below.end, below);
    }
    if (old.end > mapping.end) {
      old.file_offset += mapping.end - old.start;
      old.start = mapping.end;
      break;
    }
    next = by_end_.erase(next);
  }
  by_end_.emplace_hint(next, mapping.end, mapping);
}

const Mapping* AddressSpace::find(uint64_t address) const {
  const auto found = by_end_.upper_bound(address);
  return found != by_end_.end() && found->second.start <= address ? &found->second : nullptr;
}

void AddressSpace::begin_exec() {
  finish_exec();
  for (auto& [end, mapping] : by_end_) mapping.from_before_exec = true;
  in_exec_ = true;
}

void AddressSpace::finish_exec() {
  std::erase_if(by_end_, [](const auto& entry) { return entry.second.from_before_exec; });
  in_exec_ = false;
}

}  // namespace libprof::inline v0
