#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <libprof/sample.hpp>

// The kernel's records other than samples. Their strings and spans are views into the Record, and
// their strings are untrusted text.

namespace libprof::inline v1 {

/// MMAP and MMAP2. The kernel's own mappings have pid -1.
struct MmapRecord {
  int32_t pid = 0;
  int32_t tid = 0;
  uint64_t start = 0;
  uint64_t length = 0;
  uint64_t file_offset = 0;
  std::string_view path;
  bool executable = true;
  // MMAP2 only, which has either a build id or a device and an inode.
  std::span<const std::byte> build_id;
  uint32_t device_major = 0;
  uint32_t device_minor = 0;
  uint64_t inode = 0;
  uint64_t inode_generation = 0;
  /// PROT_*
  uint32_t protection = 0;
  /// MAP_*
  uint32_t flags = 0;
};

/// A thread's new name.
struct CommRecord {
  int32_t pid = 0;
  int32_t tid = 0;
  std::string_view name;
  bool exec = false;
};

/// FORK and EXIT.
struct TaskRecord {
  int32_t pid = 0;
  int32_t parent_pid = 0;
  int32_t tid = 0;
  int32_t parent_tid = 0;
  uint64_t time = 0;
  /// A FORK that describes a thread which was already running. It inherits no mappings.
  bool synthesized = false;
};

/// Records that did not fit in the ring.
struct LostRecord {
  uint64_t id = 0;
  uint64_t count = 0;
};

/// THROTTLE and UNTHROTTLE.
struct ThrottleRecord {
  uint64_t time = 0;
  uint64_t id = 0;
  uint64_t stream_id = 0;
  bool throttled = false;
};

/// The counts of an inherited event, when its thread ends.
struct ReadRecord {
  int32_t pid = 0;
  int32_t tid = 0;
  ReadValues values;
};

/// SWITCH and SWITCH_CPU_WIDE.
struct SwitchRecord {
  bool out = false;
  bool preempted = false;
  /// The thread that runs next, or ran before. CPU-wide only.
  std::optional<int32_t> other_pid;
  std::optional<int32_t> other_tid;
};

/// New data in the AUX area.
struct AuxRecord {
  uint64_t offset = 0;
  uint64_t size = 0;
  /// PERF_AUX_FLAG_*
  uint64_t flags = 0;
};

/// A piece of an AUX area, such as Intel PT packets, as a recording stores it.
struct AuxTraceRecord {
  uint64_t size = 0;
  uint64_t offset = 0;
  uint64_t reference = 0;
  uint32_t index = 0;
  int32_t tid = 0;
  int32_t cpu = 0;
  /// Shorter than `size` if the recording is cut.
  std::span<const std::byte> data;
};

/// The thread that an instruction trace has begun with.
struct ItraceStartRecord {
  int32_t pid = 0;
  int32_t tid = 0;
};

/// A thread's namespaces.
struct NamespacesRecord {
  struct Link {
    uint64_t device;
    uint64_t inode;
  };

  int32_t pid = 0;
  int32_t tid = 0;
  /// Indexed by NET_NS_INDEX and the rest.
  PackedSpan<Link> namespaces;
};

/// Kernel code that came or went at run time, such as a BPF program.
struct KsymbolRecord {
  uint64_t address = 0;
  uint32_t length = 0;
  /// PERF_RECORD_KSYMBOL_TYPE_*
  uint16_t type = 0;
  bool unregistered = false;
  std::string_view name;
};

/// A BPF program that was loaded or unloaded.
struct BpfEventRecord {
  /// PERF_BPF_EVENT_*
  uint16_t type = 0;
  uint16_t flags = 0;
  uint32_t id = 0;
  std::span<const std::byte> tag;
};

/// The path that a `Sample::cgroup_id` stands for.
struct CgroupRecord {
  uint64_t id = 0;
  std::string_view path;
};

/// A change to the kernel's code.
struct TextPokeRecord {
  uint64_t address = 0;
  std::span<const std::byte> old_bytes;
  std::span<const std::byte> new_bytes;
};

/// The user part of the call chain of the earlier samples that end in this cookie.
struct DeferredCallChainRecord {
  uint64_t cookie = 0;
  PackedSpan<uint64_t> call_chain;
};

}  // namespace libprof::inline v1
