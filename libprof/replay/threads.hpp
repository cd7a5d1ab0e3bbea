#pragma once

#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include <libprof/side_band.hpp>

#include "libprof/replay/address_space.hpp"

namespace libprof::inline v1 {

struct ReplayedThread {
  int32_t pid = -1;
  int32_t tid = -1;
  /// Equal names are one string, which lasts as long as the table.
  std::string_view comm;
  bool named = false;
  bool exited = false;
  std::shared_ptr<AddressSpace> space;
};

/// The threads that exist at the current record.
class ThreadTable {
 public:
  /// One that no record has introduced joins its process, if that is known. The result lasts until
  /// the next call to `fork` or `exit`.
  ReplayedThread& find(int32_t pid, int32_t tid) {
    if (last_ && last_->tid == tid && last_->pid == pid) [[likely]]
      return *last_;
    return *(last_ = &look_up(pid, tid));
  }

  /// Throws if forks have multiplied the mappings past the limit.
  void map(int32_t pid, int32_t tid, const Mapping& mapping);
  void rename(const CommRecord& comm);
  void fork(const TaskRecord& task);
  void exit(const TaskRecord& task);

  /// Marks a space as changed.
  void touch(AddressSpace& space) { space.version = ++versions_; }

 private:
  ReplayedThread& look_up(int32_t pid, int32_t tid);
  std::shared_ptr<AddressSpace> space_of(int32_t pid);
  std::string_view intern(std::string name) { return *names_.insert(std::move(name)).first; }

  std::unordered_map<int32_t, ReplayedThread> threads_;
  std::unordered_map<int32_t, std::weak_ptr<AddressSpace>> spaces_;
  std::unordered_set<std::string> names_;
  std::deque<int32_t> exited_;
  ReplayedThread* last_ = nullptr;
  uint64_t versions_ = 0;
  size_t mappings_copied_ = 0;  // since they were last counted
};

}  // namespace libprof::inline v1
