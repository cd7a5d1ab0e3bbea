#pragma once

#include <map>
#include <memory>
#include <string>

#include "libprof/record/encode.hpp"

namespace libprof::inline v1 {

/// Follows a stream's threads and mappings, so that another stream can start where it stands.
/// procfs cannot serve for that: it is ahead of the stream, and has forgotten what has just ended.
class TaskLedger {
 public:
  /// What is left of a record's range, which later mappings may have covered in part.
  struct Mapping {
    uint64_t end;
    OwnedRecord record;
  };
  /// By start.
  using Mappings = std::map<uint64_t, Mapping>;

  void note(const Record& record);

  /// The kernel's are those of pid -1.
  const Mappings& mappings_of(int32_t pid) const;
  /// Null if nothing is mapped there.
  const Mapping* mapping_at(int32_t pid, uint64_t address) const;

  /// Appends records for the kernel's mappings and for all that has not ended.
  void describe(ByteBuffer& out, const Attr& attr, uint64_t time) const;

 private:
  struct Process {
    int32_t parent = 0;
    std::map<int32_t, std::string> thread_names;
    /// Shared with its parent until either changes it.
    std::shared_ptr<Mappings> mappings;
  };

  void note_fork(const TaskRecord& fork);
  void note_mapping(const MmapRecord& mmap, const Record& record);

  std::map<int32_t, Process> processes_;
  Mappings none_;
};

}  // namespace libprof::inline v1
