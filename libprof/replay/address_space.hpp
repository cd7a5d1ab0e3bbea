#pragma once

#include <cstdint>
#include <map>

namespace libprof::inline v0 {

struct Module;

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
  Module* module = nullptr;
  bool executable = true;
  bool from_before_exec = false;
};

/// What is mapped where. The kernel reports no munmap: a mapping lasts until another covers it.
class AddressSpace {
 public:
  void insert(const Mapping& mapping);
  const Mapping* find(uint64_t address) const;

  /// While the kernel loads the new program, samples still have the old one's call to `execve`. So
  /// the old mappings stay until `finish_exec`.
  void begin_exec();
  bool in_exec() const { return in_exec_; }
  void finish_exec();

  /// Whoever changes a space gives it a number that no space has had, for the caches.
  uint64_t version = 0;

 private:
  std::map<uint64_t, Mapping> by_end_;
  bool in_exec_ = false;
};

}  // namespace libprof::inline v0
