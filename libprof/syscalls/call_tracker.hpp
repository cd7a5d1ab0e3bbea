#pragma once

#include <unordered_map>

#include "libprof/syscalls/call_facts.hpp"

namespace libprof::inline v1 {

/// Pairs each thread's entries with its returns, and visits the calls that the options ask for.
class CallTracker {
 public:
  CallTracker(Signatures& signatures, const TracerOptions& options);

  /// One record of protocol.h.
  void accept(Bytes record, const Tracer::Visitor& visit);
  /// After a batch of records: reports the calls that have now been blocked for long enough.
  void catch_up(const Tracer::Visitor& visit);
  /// Reports every call that has not returned.
  void finish(const Tracer::Visitor& visit);
  size_t visited() const { return visited_; }

  const Vocabulary& vocabulary() const { return signatures_.vocabulary(); }
  /// When the first call that was seen began.
  uint64_t first_time() const { return first_time_; }
  /// Of any thread, traced or not. Empty if there is none.
  std::string name_of(int tid) const;

 private:
  struct Thread {
    TraceEntry entry{};
    std::vector<std::byte> pieces;
    KnownFiles files;
    bool in_call = false;
    bool announced = false;
  };

  Thread& thread(int tid);
  void enter(Cursor record);
  void remember_name(int tid, std::string_view name);
  void report(const Thread& thread, SystemCall::State state, const Tracer::Visitor& visit,
              const TraceHead* end = nullptr, Bytes pieces = {});
  /// Those inside a call, the earliest first.
  std::vector<Thread*> waiting_threads();

  Signatures& signatures_;
  TracerOptions options_;
  int own_pid_;
  std::string own_name_;
  std::unordered_map<int, Thread> threads_;
  std::pair<int, Thread*> last_{};
  /// They outlast their threads, since a parent waits for a child that has ended.
  std::unordered_map<int, std::string> names_;
  /// From procfs, for one batch.
  mutable std::unordered_map<int, std::string> untraced_names_;
  uint64_t first_time_ = 0;
  uint64_t next_look_ = 0;
  size_t visited_ = 0;
};

}  // namespace libprof::inline v1
