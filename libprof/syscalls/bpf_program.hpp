#pragma once

#include <map>
#include <string>
#include <vector>

#include "libprof/base/descriptor.hpp"
#include "libprof/syscalls/bpf/protocol.h"

namespace libprof::inline v1 {

/// The embedded BPF object, loaded. This is all that uses libbpf.
class TracerProgram {
 public:
  struct MapSize {
    const char* name;
    size_t entries;
  };

  /// Throws, with the way out, if this build, this kernel or this user cannot have it.
  TracerProgram(const TraceSettings& settings, std::initializer_list<MapSize> sizes);

  void attach();
  void detach() { links_.clear(); }

  int map(const char* name) const;
  /// These three say whether they succeeded, and leave errno set.
  static bool store(int map, const void* key, const void* value);
  static bool fetch(int map, const void* key, void* value);
  /// A null `key` gives the first.
  static bool next_key(int map, const void* key, void* next);

  /// How often the kernel passed over a program, because a preempted run of it held the CPU.
  uint64_t skipped_runs() const;

 private:
  struct Program {
    Descriptor fd;
    std::string tracepoint;
  };

  std::map<std::string, Descriptor> maps_;
  std::vector<Program> programs_;
  std::vector<Descriptor> links_;
};

}  // namespace libprof::inline v1
