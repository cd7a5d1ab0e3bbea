#include "libprof/profiler/labels.hpp"

#include <algorithm>

#include "libprof/base/clock.hpp"
#include "libprof/base/format.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t most_label_texts = 4096;
constexpr size_t longest_label = 1024;
/// In one shard. It is reached only while nobody takes them.
constexpr size_t most_label_changes = size_t{1} << 20;

}  // namespace

const std::string* LabelLog::intern(Shard& shard, std::string_view text) {
  if (const auto known = shard.known.find(text); known != shard.known.end()) return known->second;
  const std::lock_guard lock{texts_mutex_};
  if (text.size() > longest_label ||
      (texts_.size() == most_label_texts && !texts_.contains(text))) {
    refused_texts_++;
    return &other_;
  }
  const std::string& copy = *texts_.emplace(text).first;
  return shard.known[copy] = &copy;
}

const std::string* LabelLog::begin(int32_t tid, std::string_view text) {
  // In a forked child, a thread that is gone may hold any lock.
  if (closed_ || in_forked_child()) return nullptr;
  Shard& shard = shard_of(tid);
  const std::lock_guard lock{shard.mutex};
  const size_t room = shard.changes.size() + shard.open + 2;
  if (room > most_label_changes) {
    missed_++;
    return nullptr;
  }
  if (room > shard.changes.capacity()) shard.changes.reserve(2 * room);
  const std::string* copy = intern(shard, text);
  shard.changes.push_back({monotonic_now(), copy, tid, true});
  shard.open++;
  return copy;
}

void LabelLog::end(int32_t tid, const std::string* text) noexcept {
  if (!text || in_forked_child()) return;
  Shard& shard = shard_of(tid);
  const std::lock_guard lock{shard.mutex};
  shard.changes.push_back({monotonic_now(), text, tid, false});
  shard.open--;
}

void LabelLog::take(std::vector<LabelChange>& changes) {
  for (Shard& shard : shards_) {
    const std::lock_guard lock{shard.mutex};
    changes.insert(changes.end(), shard.changes.begin(), shard.changes.end());
    shard.changes.clear();
  }
}

void LabelLog::add_warnings(Warnings& lines) const {
  if (const uint64_t count = refused_texts_)
    lines.add(Warning::Kind::limit_reached,
              str_format("{} labels became '{}', since there may be {} different ones of up to {} "
                         "bytes; label the "
                         "kind of work, not each piece",
                         count, other_, most_label_texts, longest_label),
              count);
  if (const uint64_t count = missed_)
    lines.add(Warning::Kind::lost_records,
              str_format("{} labels were left out, since they came faster than the profiler took "
                         "them; label longer "
                         "spans",
                         count),
              count);
}

void LabelHistory::Thread::advance(uint64_t time) {
  for (; !coming.empty() && coming.front().time <= time; coming.pop_front()) {
    const LabelChange& change = coming.front();
    if (change.begins)
      open.push_back(change.text);
    else
      open.erase(std::find(open.rbegin(), open.rend(), change.text).base() - 1);
  }
}

void LabelHistory::add(const std::vector<LabelChange>& changes) {
  for (const LabelChange& change : changes) threads_[change.tid].coming.push_back(change);
}

std::string_view LabelHistory::at(int32_t tid, uint64_t time) {
  const auto found = threads_.find(tid);
  if (found == threads_.end()) return {};
  Thread& thread = found->second;
  thread.advance(time);
  return thread.open.empty() ? std::string_view{} : *thread.open.back();
}

void LabelHistory::forget_before(uint64_t time) {
  for (auto& [tid, thread] : threads_) thread.advance(time);
  std::erase_if(threads_, [](const auto& entry) {
    return entry.second.coming.empty() && entry.second.open.empty();
  });
}

}  // namespace libprof::inline v1
