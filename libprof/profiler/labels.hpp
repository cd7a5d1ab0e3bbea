#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include <libprof/warning.hpp>

#include "libprof/base/caller.hpp"

namespace libprof::inline v1 {

struct LabelChange {
  uint64_t time;
  const std::string* text;
  int32_t tid;
  bool begins;
};

/// Where threads note that their labels begin and end. The kernel's samples cannot carry them, so
/// the two are joined later by their times. Any thread may call any method.
class LabelLog {
 public:
  /// The log's own copy of the text, which lasts as long as the log. Null if nothing was noted.
  const std::string* begin(int32_t tid, std::string_view text);
  /// For what `begin` gave.
  void end(int32_t tid, const std::string* text) noexcept;

  /// Moves the changes out. Those of one thread are in order.
  void take(std::vector<LabelChange>& changes);
  /// From now on nothing is noted.
  void close() { closed_ = true; }
  bool in_forked_child() const { return fork_.in_child(); }
  void add_warnings(Warnings& lines) const;

 private:
  /// Threads are spread over these, so that they seldom wait for each other.
  struct alignas(64) Shard {
    std::mutex mutex;
    std::vector<LabelChange> changes;
    /// `changes` has room for their ends, so that a destructor never allocates.
    size_t open = 0;
    std::unordered_map<std::string_view, const std::string*> known;
  };

  Shard& shard_of(int32_t tid) { return shards_[static_cast<uint32_t>(tid) % shards_.size()]; }
  const std::string* intern(Shard& shard, std::string_view text);

  std::array<Shard, 16> shards_;
  const ForkDetector fork_;
  const std::string other_ = "[other]";
  std::mutex texts_mutex_;
  std::set<std::string, std::less<>> texts_;
  std::atomic<uint64_t> refused_texts_ = 0;
  std::atomic<uint64_t> missed_ = 0;
  std::atomic<bool> closed_ = false;
};

/// Tells which label a thread had at a time. Each thread's times must be asked for in order.
class LabelHistory {
 public:
  void add(const std::vector<LabelChange>& changes);
  /// Empty for none.
  std::string_view at(int32_t tid, uint64_t time);
  /// No earlier time will be asked for.
  void forget_before(uint64_t time);

 private:
  struct Thread {
    std::deque<LabelChange> coming;
    std::vector<const std::string*> open;

    void advance(uint64_t time);
  };

  std::unordered_map<int32_t, Thread> threads_;
};

}  // namespace libprof::inline v1
