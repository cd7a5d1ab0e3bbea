#include "libprof/event/generic.hpp"

#include <algorithm>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

constexpr GenericName hardware[] = {
    {"cycles", "cpu-cycles", "HW_CPU_CYCLES", "Core cycles, which follow the CPU's frequency"},
    {"instructions", "", "HW_INSTRUCTIONS", "Instructions retired"},
    {"cache-references", "", "HW_CACHE_REFERENCES", "Cache accesses, usually of the last level"},
    {"cache-misses", "", "HW_CACHE_MISSES", "Cache misses, usually of the last level"},
    {"branches", "branch-instructions", "HW_BRANCH_INSTRUCTIONS", "Branch instructions retired"},
    {"branch-misses", "", "HW_BRANCH_MISSES", "Mispredicted branches"},
    {"bus-cycles", "", "HW_BUS_CYCLES", "Cycles of the bus clock"},
    {"stalled-cycles-frontend", "idle-cycles-frontend", "HW_STALLED_CYCLES_FRONTEND",
     "Cycles in which no instruction was delivered"},
    {"stalled-cycles-backend", "idle-cycles-backend", "HW_STALLED_CYCLES_BACKEND",
     "Cycles in which execution waited"},
    {"ref-cycles", "", "HW_REF_CPU_CYCLES", "Cycles at a constant frequency"},
};

constexpr GenericName software[] = {
    {"cpu-clock", "", "SW_CPU_CLOCK", "Time, by a timer on each CPU"},
    {"task-clock", "", "SW_TASK_CLOCK", "Time that the task was running"},
    {"page-faults", "faults", "SW_PAGE_FAULTS", "Page faults of any kind"},
    {"context-switches", "cs", "SW_CONTEXT_SWITCHES", "Times that the task left a CPU"},
    {"cpu-migrations", "migrations", "SW_CPU_MIGRATIONS", "Moves of the task to another CPU"},
    {"minor-faults", "", "SW_PAGE_FAULTS_MIN", "Page faults that needed no I/O"},
    {"major-faults", "", "SW_PAGE_FAULTS_MAJ", "Page faults that waited for I/O"},
    {"alignment-faults", "", "SW_ALIGNMENT_FAULTS", "Unaligned accesses that the kernel fixed up"},
    {"emulation-faults", "", "SW_EMULATION_FAULTS", "Instructions that the kernel emulated"},
    {"dummy", "", "SW_DUMMY",
     "Counts nothing; carries mappings, names and other side-band records"},
    {"bpf-output", "", "SW_BPF_OUTPUT", "Carries the samples that a BPF program writes"},
    {"cgroup-switches", "", "SW_CGROUP_SWITCHES", "Switches to a task of another cgroup"},
};

constexpr GenericName tools[] = {
    {"duration_time", "", "", "Wall-clock time, in nanoseconds"},
    {"user_time", "", "", "CPU time in user space, in nanoseconds"},
    {"system_time", "", "", "CPU time in the kernel, in nanoseconds"},
};

// A part of a cache event's name. The first spelling is the one that is printed.
struct CachePart {
  std::string_view spellings;
  std::string_view constant;
  std::string_view description;
  unsigned operations = 0;  // a bit for each that the cache has

  std::string_view spelling(size_t index) const { return split(spellings, ' ')[index]; }
};

constexpr CachePart caches[] = {
    {"L1-dcache l1-d l1d l1-data", "L1D", "the level 1 data cache", 0b111},
    {"L1-icache l1-i l1i l1-instruction", "L1I", "the level 1 instruction cache", 0b101},
    {"LLC l2", "LL", "the last-level cache", 0b111},
    {"dTLB d-tlb data-tlb", "DTLB", "the data TLB", 0b111},
    {"iTLB i-tlb instruction-tlb", "ITLB", "the instruction TLB", 0b001},
    {"branch branches bpu btb bpc", "BPU", "the branch predictor", 0b001},
    {"node", "NODE", "the local NUMA node's memory", 0b111},
};
constexpr CachePart operations[] = {
    {"load loads read", "OP_READ", "Reads"},
    {"store stores write", "OP_WRITE", "Writes"},
    {"prefetch prefetches speculative-read speculative-load", "OP_PREFETCH", "Prefetches"},
};
constexpr CachePart results[] = {
    {"refs reference ops access", "RESULT_ACCESS", "reach"},
    {"misses miss", "RESULT_MISS", "miss"},
};

// Removes the longest spelling that `name` starts with, and the dash after it.
std::optional<unsigned> take_part(std::string_view& name, std::span<const CachePart> parts) {
  std::optional<unsigned> found;
  size_t longest = 0;
  for (unsigned index = 0; index < parts.size(); index++) {
    for (const std::string_view word : split(parts[index].spellings, ' ')) {
      if (word.size() > longest && equal_ignoring_case(word, name.substr(0, word.size())) &&
          (name.size() == word.size() || name[word.size()] == '-')) {
        found = index;
        longest = word.size();
      }
    }
  }
  if (found) name.remove_prefix(std::min(longest + 1, name.size()));
  return found;
}

struct CacheCode {
  uint64_t cache;
  uint64_t operation;
  uint64_t result;

  explicit CacheCode(uint64_t config)
      : cache(config & 0xff), operation(config >> 8 & 0xff), result(config >> 16) {}

  bool exists() const {
    return cache < std::size(caches) && operation < std::size(operations) &&
           result < std::size(results) && (caches[cache].operations >> operation & 1);
  }
};

std::optional<GenericCode> find_cache(std::string_view name) {
  if (name.ends_with('-')) return std::nullopt;
  const auto cache = take_part(name, caches);
  if (!cache) return std::nullopt;
  auto operation = take_part(name, operations);
  const auto result = take_part(name, results);
  if (!operation) operation = take_part(name, operations);
  const uint64_t config = *cache | operation.value_or(0) << 8 | result.value_or(0) << 16;
  if (!name.empty() || !CacheCode{config}.exists()) return std::nullopt;
  return GenericCode{PERF_TYPE_HW_CACHE, config};
}

std::optional<size_t> index_in(std::span<const GenericName> names, std::string_view name) {
  for (size_t index = 0; index < names.size() && !name.empty(); index++)
    if (equal_ignoring_case(names[index].name, name) ||
        equal_ignoring_case(names[index].alias, name))
      return index;
  return std::nullopt;
}

const GenericName* entry_of(GenericCode code) {
  if (code.type == PERF_TYPE_HARDWARE && code.config < std::size(hardware))
    return &hardware[code.config];
  if (code.type == PERF_TYPE_SOFTWARE && code.config < std::size(software))
    return &software[code.config];
  return nullptr;
}

}  // namespace

std::span<const GenericName> hardware_names() { return hardware; }
std::span<const GenericName> software_names() { return software; }
std::span<const GenericName> tool_names() { return tools; }

std::optional<GenericCode> find_generic(std::string_view name) {
  if (const auto index = index_in(software, name)) return GenericCode{PERF_TYPE_SOFTWARE, *index};
  if (const auto index = index_in(hardware, name)) return GenericCode{PERF_TYPE_HARDWARE, *index};
  return find_cache(name);
}

std::optional<ToolEvent> find_tool(std::string_view name) {
  const auto index = index_in(tools, name);
  if (!index) return std::nullopt;
  return static_cast<ToolEvent>(*index);
}

std::string generic_name(GenericCode code) {
  if (const GenericName* entry = entry_of(code)) return std::string{entry->name};
  const CacheCode parts{code.config};
  if (code.type != PERF_TYPE_HW_CACHE || !parts.exists()) return {};
  const bool misses = parts.result == PERF_COUNT_HW_CACHE_RESULT_MISS;
  return str_format("{}-{}{}", caches[parts.cache].spelling(0),
                    operations[parts.operation].spelling(misses ? 0 : 1), misses ? "-misses" : "");
}

std::string generic_constant(GenericCode code) {
  if (const GenericName* entry = entry_of(code))
    return str_format("PERF_COUNT_{}", entry->constant);
  const CacheCode parts{code.config};
  if (code.type != PERF_TYPE_HW_CACHE || !parts.exists()) return {};
  return str_format("{0}{1} | {0}{2} | {0}{3}", "PERF_COUNT_HW_CACHE_",
                    results[parts.result].constant, operations[parts.operation].constant,
                    caches[parts.cache].constant);
}

std::vector<uint64_t> cache_configs() {
  std::vector<uint64_t> configs;
  for (uint64_t cache = 0; cache < std::size(caches); cache++)
    for (uint64_t operation = 0; operation < std::size(operations); operation++)
      if (const uint64_t config = cache | operation << 8; CacheCode{config}.exists())
        configs.insert(configs.end(), {config, config | 1 << 16});
  return configs;
}

std::string describe_cache(uint64_t config) {
  const CacheCode parts{config};
  return str_format("{} that {} {}", operations[parts.operation].description,
                    results[parts.result].description, caches[parts.cache].description);
}

Pmu stand_in_pmu(uint32_t type) {
  if (type == PERF_TYPE_SOFTWARE) return Pmu{{"software", type, PmuKind::software}};
  if (type == PERF_TYPE_TRACEPOINT) return Pmu{{"tracepoint", type, PmuKind::tracepoint}};
  if (type == PERF_TYPE_BREAKPOINT) return Pmu{{"breakpoint", type, PmuKind::breakpoint}};
  if (type == PERF_TYPE_RAW || has_extended_type(type))
    return Pmu{{"cpu", PERF_TYPE_RAW, PmuKind::core}};
  return Pmu{{str_format("type_{}", type), type, PmuKind::other}};
}

}  // namespace libprof::inline v1
