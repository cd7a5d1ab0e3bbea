#include "libprof/sampling/merge_queue.hpp"

#include <algorithm>
#include <utility>

#include "libprof/sampling/record_bytes.hpp"

namespace libprof::inline v1 {

void MergeQueue::append(Bytes bytes) { bytes_.insert(bytes_.end(), bytes.begin(), bytes.end()); }

bool MergeQueue::append_without_unused_stack(const Record& record) {
  if (record.type() != RecordType::sample || !record.attr() ||
      !((*record.attr())->sample_type & PERF_SAMPLE_STACK_USER))
    return false;
  const std::optional<Sample> sample = record.sample();
  const std::optional<UserStack> stack = sample ? sample->user_stack() : std::nullopt;
  if (!stack || stack->bytes.size() + 8 >= stack->capacity) return false;
  append_with_dump(bytes_, record, *sample, stack->bytes);
  return true;
}

void MergeQueue::push(const Record& record) {
  const size_t offset = bytes_.size();
  if (!append_without_unused_stack(record)) append(record.bytes());
  last_time_ = record.time().value_or(last_time_);
  if (last_time_ < newest_time_) sorted_ = false;
  newest_time_ = std::max(newest_time_, last_time_);
  entries_.push_back({last_time_, offset, bytes_.size() - offset});
}

// Even one ring is not quite in order: a sample can interrupt a record that already has its time.
void MergeQueue::sort() {
  if (std::exchange(sorted_, true)) return;
  std::sort(entries_.begin() + static_cast<ptrdiff_t>(next_), entries_.end(),
            [](const Entry& a, const Entry& b) {
              return a.time != b.time ? a.time < b.time : a.offset < b.offset;
            });
}

uint64_t MergeQueue::median_time() {
  sort();
  return empty() ? 0 : entries_[(next_ + entries_.size()) / 2].time;
}

void MergeQueue::drop_popped() {
  if (next_ == 0) return;
  entries_.erase(entries_.begin(), entries_.begin() + static_cast<ptrdiff_t>(next_));
  next_ = 0;
  bytes_.swap(spare_);
  bytes_.clear();
  for (Entry& entry : entries_) {
    const Bytes record{&spare_[entry.offset], entry.size};
    entry.offset = bytes_.size();
    append(record);
  }
}

void MergeQueue::pop_until(uint64_t time, const std::function<void(Bytes)>& visit) {
  sort();
  while (!empty() && entries_[next_].time <= time) {
    const Entry entry = entries_[next_++];
    popped_time_ = entry.time;
    visit({&bytes_[entry.offset], entry.size});
  }
  drop_popped();
}

}  // namespace libprof::inline v1
