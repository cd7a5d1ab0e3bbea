#include <algorithm>
#include <ctime>

#include <libprof/event.hpp>
#include <libprof/recording_text.hpp>

#include "libprof/base/format.hpp"
#include "libprof/base/json.hpp"
#include "libprof/base/text.hpp"
#include "libprof/elf/build_id.hpp"
#include "libprof/perf_data/format.hpp"
#include "libprof/render/recording/record_text.hpp"

namespace libprof::inline v1 {
namespace {

constexpr uint64_t one_second = 1'000'000'000;

std::string local_time(int64_t seconds, const char* format) {
  const time_t moment = seconds;
  tm parts{};
  char text[64] = "";
  if (localtime_r(&moment, &parts)) strftime(text, sizeof text, format, &parts);
  return text;
}

std::string in_seconds(uint64_t time) {
  return str_format("{}.{:06}", time / one_second, time % one_second / 1000);
}

std::string_view clock_name(int32_t clock) {
  switch (clock) {
    case CLOCK_REALTIME:
      return "realtime";
    case CLOCK_MONOTONIC:
      return "monotonic";
    case CLOCK_MONOTONIC_RAW:
      return "monotonic_raw";
    case CLOCK_BOOTTIME:
      return "boottime";
    case CLOCK_TAI:
      return "tai";
    default:
      return "(not found)";
  }
}

/// Such as "0-23,32-199", and how many those are.
std::pair<std::string, uint64_t> set_bits(const std::vector<uint64_t>& words) {
  const auto is_set = [&](size_t bit) {
    return bit / 64 < words.size() && words[bit / 64] >> bit % 64 & 1;
  };
  std::string text;
  uint64_t count = 0;
  for (size_t bit = 0; bit < words.size() * 64; bit++) {
    if (!is_set(bit)) continue;
    const size_t first = bit;
    while (is_set(bit + 1)) bit++;
    str_append(text, "{}{}", text.empty() ? "" : ",", first);
    if (bit > first) str_append(text, "-{}", bit);
    count += bit - first + 1;
  }
  return {text, count};
}

/// The group that the first of these events leads.
std::string group_text(std::span<const RecordedEvent> events) {
  std::vector<std::string> names;
  for (const RecordedEvent& member : events.first(std::min(events[0].group_size, events.size())))
    names.push_back(member.name);
  return str_format("{}{{{}}}", events[0].group_name, join(names, ","));
}

class HeaderPrinter {
 public:
  HeaderPrinter(const Recording& recording, HeaderDetail detail)
      : recording_(recording), all_(recording.features()), detail_(detail) {}

  std::string text() && {
    const RecordingLayout& layout = recording_.layout();
    line("========");
    line("captured on    : {}", local_time(layout.modified, "%a %b %e %H:%M:%S %Y"));
    line("header version : 1");
    line("data offset    : {}", layout.data_offset);
    line("data size      : {}", layout.data_size);
    line("feat offset    : {}", layout.data_offset + layout.data_size);
    if (layout.pipe) out_ += "# ========\n#\n";
    for (const unsigned bit : all_.bits) print(static_cast<Feature>(bit));
    if (layout.pipe) return std::move(out_);

    std::string missing;
    for (unsigned bit = 1; !name_of(Feature{bit}).empty(); bit++)
      if (!std::binary_search(all_.bits.begin(), all_.bits.end(), bit))
        str_append(missing, "{} ", name_of(Feature{bit}));
    line("missing features: {}", missing);
    return std::move(out_) + "# ========\n#\n";
  }

 private:
  /// Escapes the whole line, and so every name in it.
  template <class... Args>
  void line(fmt::format_string<const Args&...> format, const Args&... args) {
    str_append(out_, "# {}\n", printable(str_format(format, args...)));
  }

  void print(Feature feature) {
    // clang-format off
    switch (feature) {
      case Feature::host_name: return line("hostname : {}", all_.host_name);
      case Feature::kernel_release: return line("os release : {}", all_.kernel_release);
      case Feature::version: return line("perf version : {}", all_.version);
      case Feature::architecture: return line("arch : {}", all_.architecture);
      case Feature::cpu_counts: return print_cpu_counts(all_.cpu_counts.value_or(header::CpuCounts{}));
      case Feature::cpu_description: return line("cpudesc : {}", all_.cpu_description);
      case Feature::cpu_id: return line("cpuid : {}", all_.cpu_id);
      case Feature::memory: return line("total memory : {} kB", all_.memory_kilobytes.value_or(0));
      case Feature::command_line: return line("cmdline : {} ", join(all_.command_line, " "));
      case Feature::event_descriptions: return print_events();
      case Feature::branch_stack: return line("contains samples with branch stack");
      case Feature::pmu_types: return print_pmu_types();
      case Feature::groups: return print_groups();
      case Feature::aux_trace_index: return line("contains AUX area data (e.g. instruction trace)");
      case Feature::folder_format: return line("directory data version : 1");
      case Feature::stat: return line("contains stat data");
      case Feature::bpf_programs: return print_bpf_programs();
      case Feature::bpf_types: return print_bpf_types();
      case Feature::cpu_pmu_capabilities: return print_capabilities(true);
      case Feature::pmu_capabilities: return print_capabilities(false);
      case Feature::cache_line_size: return line("cacheline size: {}", all_.cache_line_size.value_or(0));
      case Feature::cpu_topology: case Feature::numa_topology: case Feature::caches:
      case Feature::memory_topology: case Feature::hybrid_topology: case Feature::cpu_domains:
        return print_topology(feature);
      default: return print_optional(feature);
    }
    // clang-format on
  }

  void print_cpu_counts(header::CpuCounts counts) {
    line("nrcpus online : {}", counts.online);
    line("nrcpus avail : {}", counts.available);
  }

  void print_optional(Feature feature) {
    if (const auto& times = all_.sample_times; times && feature == Feature::sample_times) {
      line("time of first sample : {}", in_seconds(times->first));
      line("time of last sample : {}", in_seconds(times->last));
      line("sample duration : {:10.3f} ms", static_cast<double>(times->last - times->first) / 1e6);
    }
    if (const auto& step = all_.clock_resolution; step && feature == Feature::clock_resolution)
      line("clockid frequency: {} MHz", *step ? 1000 / *step : 0);
    if (const auto& how = all_.compression; how && feature == Feature::compression)
      line("compressed : {}, level = {}, ratio = {}", how->type == 1 ? "Zstd" : "Unknown",
           how->level, how->ratio);
    if (const auto& at = all_.clock_reference; at && feature == Feature::clock_reference) {
      line("clockid: {} ({})", clock_name(at->clock), at->clock);
      line("reference time: {}.{:06} = {} (TOD) = {}.{:09} ({})",
           local_time(static_cast<int64_t>(at->time_of_day / one_second), "%F %T"),
           at->time_of_day % one_second / 1000, in_seconds(at->time_of_day), at->time / one_second,
           at->time % one_second, clock_name(at->clock));
    }
    if (const auto& elf = all_.elf_machine; elf && feature == Feature::elf_machine) {
      line("e_machine : {}", elf->machine);
      line("  e_flags : {}", elf->flags);
    }
  }

  void print_events() {
    for (const RecordedEvent& event : recording_.events()) {
      std::string text;
      for (const uint64_t id : event.ids)
        str_append(text, ", {}{}", text.empty() ? "id = { " : "", id);
      if (!text.empty()) text += " }";
      text += ", ";
      for (const char letter : to_string(event.attr))
        if (letter == ':')
          text += " =";
        else
          text += letter;
      line("event : name = {}, {}", event.name, text);
    }
  }

  void print_groups() {
    const auto events = recording_.events();
    for (size_t index = 0; index < events.size(); index++)
      if (events[index].group_size > 1) line("group: {}", group_text(events.subspan(index)));
  }

  void print_pmu_types() {
    std::vector<std::string> pmus;
    for (const auto& pmu : all_.pmu_types)
      pmus.push_back(str_format("{} = {}", pmu.name, pmu.type));
    line("pmu mappings: {}", pmus.empty() ? "not available" : join(pmus, ", "));
  }

  void print_capabilities(bool of_cpu) {
    bool any = false;
    for (const auto& pmu : all_.pmu_capabilities) {
      if ((pmu.pmu == "cpu") != of_cpu) continue;
      std::vector<std::string> entries;
      for (const auto& entry : pmu.entries) entries.push_back(entry.name + "=" + entry.value);
      line("{} pmu capabilities: {}", pmu.pmu, join(entries, ", "));
      any = true;
    }
    if (of_cpu && !any) line("cpu pmu capabilities: not available");
  }

  void print_bpf_programs() {
    if (all_.bpf_programs.empty()) line("bpf_prog_info empty");
    for (const auto& program : all_.bpf_programs) {
      std::string name = "bpf_prog_" + to_hex(program.tag);
      if (!program.name.empty()) name += "_" + program.name;
      for (const auto& function : program.functions)
        line("bpf_prog_info {}: {} addr {:#x} size {}", program.id, name, function.address,
             function.size);
    }
  }

  void print_bpf_types() {
    if (all_.bpf_types.empty()) line("btf info empty");
    for (const auto& types : all_.bpf_types) line("btf info of id {}", types.id);
  }

  void print_topology(Feature feature) {
    if (detail_ == HeaderDetail::brief) {
      line("{} info available, use -I to display", name_of(feature));
    } else if (feature == Feature::cpu_topology && all_.cpu_topology) {
      print_cpus(*all_.cpu_topology);
    } else if (feature == Feature::memory_topology && all_.memory_topology) {
      print_memory(*all_.memory_topology);
    } else if (feature == Feature::numa_topology) {
      for (const auto& node : all_.numa_nodes) {
        line("node{} meminfo  : total = {} kB, free = {} kB", node.number, node.total_kilobytes,
             node.free_kilobytes);
        line("node{} cpu list : {}", node.number, node.cpus);
      }
    } else if (feature == Feature::caches) {
      line("CPU cache info:");
      for (const auto& cache : all_.caches)
        line(" L{} {:<15} {:>8} [{}]", cache.level, cache.type, cache.size, cache.cpus);
    } else if (feature == Feature::hybrid_topology) {
      line("hybrid cpu system:");
      for (const auto& pmu : all_.hybrid_pmus) line("{} cpu list : {}", pmu.name, pmu.cpus);
    }
  }

  void print_cpus(const header::CpuTopology& topology) {
    for (const std::string& cpus : topology.sockets) line("sibling sockets : {}", cpus);
    for (const std::string& cpus : topology.dies) line("sibling dies    : {}", cpus);
    for (const std::string& cpus : topology.cores) line("sibling threads : {}", cpus);
    if (topology.places.empty()) line("Core ID and Socket ID information is not available");
    size_t cpu = 0;
    for (const auto& place : topology.places)
      line("CPU {}: Core ID {}, {}Socket ID {}", cpu++, place.core,
           topology.dies.empty() ? "" : str_format("Die ID {}, ", place.die), place.socket);
  }

  void print_memory(const header::MemoryTopology& topology) {
    line("memory nodes (nr {}, block size {:#x}):", topology.nodes.size(), topology.block_size);
    for (const auto& node : topology.nodes) {
      const auto blocks = set_bits(node.blocks);
      line(" {:3} [{}]: {}", node.number, size_with_unit(blocks.second * topology.block_size),
           blocks.first);
    }
  }

  const Recording& recording_;
  const HeaderFeatures& all_;
  HeaderDetail detail_;
  std::string out_;
};

}  // namespace

std::string header_text(const Recording& recording, HeaderDetail detail) {
  return HeaderPrinter{recording, detail}.text();
}

std::string to_json(std::span<const RecordedEvent> events) {
  std::string out;
  JsonWriter json{out};
  for (const RecordedEvent& event : events)
    json.line([&] {
      json.member("event", event.name).member("group_size", event.group_size);
      json.member(event.attr->freq ? "frequency" : "period", uint64_t{event.attr->sample_period});
      json.member("attr", to_string(event.attr));
      if (event.tracepoint)
        json.key("fields").column(event.tracepoint->fields(), &PayloadField::name);
    });
  return out;
}

std::string events_text(std::span<const RecordedEvent> events, EventDetail detail) {
  std::string out;
  for (size_t index = 0; index < events.size(); index++) {
    const RecordedEvent& event = events[index];
    const bool as_group = detail == EventDetail::groups && event.group_size > 1;
    out += printable(as_group ? group_text(events.subspan(index)) : event.name);
    if (as_group) index += event.group_size - 1;
    if (detail == EventDetail::attrs) str_append(out, ": {}", to_string(event.attr));
    if (detail == EventDetail::rates)
      str_append(out, ": sample_{}={}", event.attr->freq ? "freq" : "period",
                 uint64_t{event.attr->sample_period});
    out += '\n';
  }
  return out;
}

}  // namespace libprof::inline v1
