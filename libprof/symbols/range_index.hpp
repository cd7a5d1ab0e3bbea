#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace libprof::inline v1 {

/// Finds the range that holds an address. Where ranges overlap, the one that starts last wins.
template <class Value>
class RangeIndex {
 public:
  struct Range {
    uint64_t start;
    uint64_t end;
    Value value;
    uint32_t enclosing = none;  // the nearest earlier range that is still open at `start`
  };

  void add(uint64_t start, uint64_t end, Value value) { ranges_.push_back({start, end, value}); }
  std::vector<Range>& ranges() { return ranges_; }
  const std::vector<Range>& ranges() const { return ranges_; }

  /// By start; equal ones stay in the order in which they were added.
  void sort() {
    const auto before = [](const Range& a, const Range& b) { return a.start < b.start; };
    if (!std::is_sorted(ranges_.begin(), ranges_.end(), before))
      std::stable_sort(ranges_.begin(), ranges_.end(), before);
  }

  /// Call this once all ranges are in, before `find`.
  void finish() {
    sort();
    for (uint32_t index = 1; index < ranges_.size(); ++index)
      ranges_[index].enclosing = holder_from(index - 1, ranges_[index].start);
  }

  const Range* find(uint64_t address) const {
    const auto after = std::partition_point(
        ranges_.begin(), ranges_.end(), [&](const Range& range) { return range.start <= address; });
    const uint32_t index = holder_from(static_cast<uint32_t>(after - ranges_.begin()) - 1, address);
    return index == none ? nullptr : &ranges_[index];
  }

 private:
  static constexpr uint32_t none = UINT32_MAX;

  uint32_t holder_from(uint32_t index, uint64_t address) const {
    while (index != none && ranges_[index].end <= address) index = ranges_[index].enclosing;
    return index;
  }

  std::vector<Range> ranges_;
};

}  // namespace libprof::inline v1
