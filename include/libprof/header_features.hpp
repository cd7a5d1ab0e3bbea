#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <libprof/attr.hpp>
#include <libprof/export.hpp>
#include <libprof/record.hpp>

// What a perf.data file says about its events and its machine. These are plain values, and their
// strings are untrusted text.

namespace libprof::inline v1 {

/// One event of a recording.
struct RecordedEvent {
  std::string name{};
  Attr attr{};
  /// Those of its descriptors (PERF_EVENT_IOC_ID), by which records name their event.
  std::vector<uint64_t> ids{};
  /// For the leader of a group, how many events the group has: itself and those right after it.
  /// Otherwise 0.
  size_t group_size = 0;
  /// For a leader; usually empty.
  std::string group_name{};
  /// What a count times `scale` is measured in, if the recording says.
  std::string unit{};
  double scale = 1;
  /// The format of a tracepoint's or a probe's payloads, unless the recording lacks it.
  std::optional<Tracepoint> tracepoint{};
};

/// A binary as it was when it was recorded.
struct BuildIdEntry {
  /// "[kernel.kallsyms]" for the kernel.
  std::string path;
  /// At most 20 bytes.
  std::vector<std::byte> build_id;
  CpuMode cpu_mode = CpuMode::user;
  /// -1 for the host, or the process that runs a guest.
  int32_t machine = -1;
};

/// The parts of HeaderFeatures.
namespace header {

/// How many CPUs the machine had.
struct CpuCounts {
  uint32_t available = 0;
  uint32_t online = 0;
};

/// Which CPUs share a socket, a die or a core.
struct CpuTopology {
  struct Place {
    int32_t core = -1;
    int32_t socket = -1;
    int32_t die = -1;
  };
  /// Each is a list of CPUs.
  std::vector<std::string> sockets;
  std::vector<std::string> dies;
  std::vector<std::string> cores;
  /// By CPU number.
  std::vector<Place> places;
};

/// One node's memory and CPUs.
struct NumaNode {
  uint32_t number = 0;
  uint64_t total_kilobytes = 0;
  uint64_t free_kilobytes = 0;
  std::string cpus;
};

/// The PMU that an attr's `type` stood for.
struct PmuType {
  uint32_t type = 0;
  std::string name;
};

/// One of the CPUs' caches.
struct Cache {
  uint32_t level = 0;
  uint32_t line_size = 0;
  uint32_t sets = 0;
  uint32_t ways = 0;
  std::string type;
  /// Such as "32K".
  std::string size;
  std::string cpus;
};

/// Which blocks of physical memory each node has.
struct MemoryTopology {
  struct Node {
    uint64_t number = 0;
    /// Bit N % 64 of word N / 64 says that the node has block N.
    std::vector<uint64_t> blocks;
  };
  uint64_t block_size = 0;
  std::vector<Node> nodes;
};

/// The times of the first sample and of the last, in nanoseconds.
struct SampleTimes {
  uint64_t first = 0;
  uint64_t last = 0;
};

/// One moment, in nanoseconds, by the time of day and by the clock of the records.
struct ClockReference {
  /// CLOCK_*
  int32_t clock = 0;
  uint64_t time_of_day = 0;
  uint64_t time = 0;
};

/// How the records are compressed.
struct Compression {
  /// 1 is zstd.
  uint32_t type = 1;
  uint32_t level = 0;
  uint32_t ratio = 0;
  /// The most bytes that one compressed record expands to.
  uint32_t buffer_size = 0;
};

/// One kind of core of a hybrid CPU.
struct HybridPmu {
  std::string name;
  std::string cpus;
};

/// What sysfs gave in one PMU's folder `caps`.
struct PmuCapabilities {
  struct Entry {
    std::string name;
    std::string value;
  };
  std::string pmu;
  std::vector<Entry> entries;
};

/// Where an AUXTRACE record lies in the file.
struct AuxTracePlace {
  uint64_t offset = 0;
  uint64_t size = 0;
};

/// A BPF program that was loaded during the recording.
struct BpfProgram {
  struct Function {
    uint64_t address = 0;
    uint32_t size = 0;
  };
  uint32_t id = 0;
  /// BPF_PROG_TYPE_*
  uint32_t type = 0;
  std::string name;
  std::vector<std::byte> tag;
  std::vector<Function> functions;
};

/// The BTF of BPF programs, by the kernel's id for it.
struct BpfTypes {
  uint32_t id = 0;
  std::vector<std::byte> btf;
};

/// The recorded architecture, as in an ELF header.
struct ElfMachine {
  uint32_t machine = 0;
  uint32_t flags = 0;
};

}  // namespace header

/// The optional sections of a recording. A string or a list that it lacks is empty. Lists of CPUs
/// are in the notation of `CpuList::parse`.
struct LIBPROF_API HeaderFeatures {
  /// Describes this machine, by `uname` and the trees at `sysfs` and `procfs`. What they do not say
  /// stays empty. Any thread may call it.
  static HeaderFeatures of_this_machine(const std::string& sysfs = "/sys",
                                        const std::string& procfs = "/proc");

  std::string host_name;
  /// As `uname -r` prints it.
  std::string kernel_release;
  /// As `uname -m` prints it.
  std::string architecture;
  /// The version of the perf that wrote the file.
  std::string version;
  std::string cpu_description;
  std::string cpu_id;
  std::vector<std::string> command_line;
  std::optional<header::CpuCounts> cpu_counts;
  std::optional<uint64_t> memory_kilobytes;
  /// Recent recordings have their build ids in their MMAP2 records instead.
  std::vector<BuildIdEntry> build_ids;
  /// The formats of the tracepoints, in trace-cmd's layout. If it is empty, a RecordingWriter makes
  /// it from its events.
  std::vector<std::byte> tracing_data;
  std::optional<header::CpuTopology> cpu_topology;
  std::vector<header::NumaNode> numa_nodes;
  std::vector<header::PmuType> pmu_types;
  std::vector<header::Cache> caches;
  std::optional<header::MemoryTopology> memory_topology;
  std::optional<header::SampleTimes> sample_times;
  /// In nanoseconds, for records that are timed by a chosen clock.
  std::optional<uint64_t> clock_resolution;
  std::optional<header::ClockReference> clock_reference;
  std::vector<header::HybridPmu> hybrid_pmus;
  std::vector<header::PmuCapabilities> pmu_capabilities;
  std::optional<header::ElfMachine> elf_machine;
  std::optional<uint32_t> cache_line_size;
  /// Sections that libprof does not know, by their feature bit.
  std::map<unsigned, std::vector<std::byte>> other_sections;

  // A RecordingWriter ignores these.
  std::optional<header::Compression> compression;
  std::vector<header::AuxTracePlace> aux_trace_index;
  std::vector<header::BpfProgram> bpf_programs;
  std::vector<header::BpfTypes> bpf_types;
  /// The feature bits of all the sections that were read, in order.
  std::vector<unsigned> bits;
};

}  // namespace libprof::inline v1
