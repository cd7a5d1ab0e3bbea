#pragma once

#include <linux/perf_event.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include <libprof/attr.hpp>
#include <libprof/export.hpp>
#include <libprof/sample.hpp>
#include <libprof/side_band.hpp>
#include <libprof/tracepoint.hpp>

namespace libprof::inline v1 {

/// The kernel's PERF_RECORD_* and, from 64, those that only perf.data has. A record may also have a
/// type that is newer than this list.
enum class RecordType : uint32_t {
  mmap = 1,
  lost = 2,
  comm = 3,
  exit = 4,
  throttle = 5,
  unthrottle = 6,
  fork = 7,
  read = 8,
  sample = 9,
  mmap2 = 10,
  aux = 11,
  itrace_start = 12,
  lost_samples = 13,
  context_switch = 14,
  context_switch_cpu_wide = 15,
  namespaces = 16,
  ksymbol = 17,
  bpf_event = 18,
  cgroup = 19,
  text_poke = 20,
  aux_output_hw_id = 21,
  deferred_call_chain = 22,

  header_attr = 64,
  header_event_type = 65,
  header_tracing_data = 66,
  header_build_id = 67,
  finished_round = 68,
  id_index = 69,
  aux_trace_info = 70,
  aux_trace = 71,
  aux_trace_error = 72,
  thread_map = 73,
  cpu_map = 74,
  stat_config = 75,
  stat = 76,
  stat_round = 77,
  event_update = 78,
  time_conv = 79,
  header_feature = 80,
  compressed = 81,
  finished_init = 82,
  compressed2 = 83,
  bpf_metadata = 84,
};

/// perf's name for a type, such as "MMAP2", or "UNKNOWN".
LIBPROF_API std::string_view to_string(RecordType type) noexcept;

/// Where the CPU was: PERF_RECORD_MISC_CPUMODE_MASK.
enum class CpuMode : uint8_t { unknown, kernel, user, hypervisor, guest_kernel, guest_user };

/// Who, when and where, as far as the event asked for them.
struct SampleId {
  std::optional<int32_t> pid;
  std::optional<int32_t> tid;
  std::optional<uint64_t> time;
  std::optional<uint64_t> id;
  std::optional<uint64_t> stream_id;
  std::optional<uint32_t> cpu;
};

/// A view of one record. It lasts as long as its bytes and its Decoder do: for a Sampler or a
/// Recording, until the next record. Copy it into an OwnedRecord to keep it. Any thread may read
/// it.
///
/// Each typed accessor gives `std::nullopt` for a record of another type, and throws if the record
/// is too short for its fields. None allocates or copies.
class LIBPROF_API Record {
 public:
  /// A FINISHED_ROUND, which says nothing.
  Record() noexcept;

  RecordType type() const noexcept { return load<RecordType>(0); }
  /// PERF_RECORD_MISC_*
  uint16_t misc() const noexcept { return load<uint16_t>(4); }
  CpuMode cpu_mode() const noexcept { return CpuMode(misc() & PERF_RECORD_MISC_CPUMODE_MASK); }
  /// With the header.
  std::span<const std::byte> bytes() const noexcept { return {data_, size_}; }

  /// In nanoseconds, for a sample or any other record that carries it.
  std::optional<uint64_t> time() const noexcept {
    if (time_offset_ == 0) return std::nullopt;
    return load<uint64_t>(time_offset_);
  }
  SampleId sample_id() const noexcept;

  /// Which of the decoder's events it belongs to. Nothing for the types from 64, and for a sample
  /// whose id is no event's.
  std::optional<size_t> event_index() const noexcept {
    if (!layout_) return std::nullopt;
    return event_index_;
  }
  /// That event's attr, or null.
  const Attr* attr() const noexcept;

  /// Also nothing for a sample whose id is no event's, since its layout is then unknown.
  std::optional<Sample> sample() const;
  std::optional<MmapRecord> mmap() const;
  std::optional<CommRecord> comm() const;
  std::optional<TaskRecord> fork() const;
  std::optional<TaskRecord> exit() const;
  std::optional<LostRecord> lost() const;
  /// How many samples the event dropped.
  std::optional<uint64_t> lost_samples() const;
  std::optional<ThrottleRecord> throttle() const;
  std::optional<ReadRecord> read() const;
  std::optional<SwitchRecord> context_switch() const;
  std::optional<AuxRecord> aux() const;
  std::optional<AuxTraceRecord> aux_trace() const;
  std::optional<uint64_t> aux_output_hw_id() const;
  std::optional<ItraceStartRecord> itrace_start() const;
  std::optional<NamespacesRecord> namespaces() const;
  std::optional<KsymbolRecord> ksymbol() const;
  std::optional<BpfEventRecord> bpf_event() const;
  std::optional<CgroupRecord> cgroup() const;
  std::optional<TextPokeRecord> text_poke() const;
  std::optional<DeferredCallChainRecord> deferred_call_chain() const;

 private:
  friend class Decoder;
  friend class OwnedRecord;

  Record(const std::byte* data, size_t size) noexcept : data_(data), size_(size) {}

  template <class T>
  T load(size_t offset) const noexcept {
    T value;
    std::memcpy(&value, data_ + offset, sizeof value);
    return value;
  }

  const std::byte* data_;
  size_t size_;
  const RecordLayout* layout_ = nullptr;
  uint32_t event_index_ = 0;
  uint16_t time_offset_ = 0;
};

/// A copy of a record that outlives its bytes and its Decoder. An immutable value.
class LIBPROF_API OwnedRecord {
 public:
  explicit OwnedRecord(const Record& record);

  const Record& operator*() const noexcept { return record_; }
  const Record* operator->() const noexcept { return &record_; }

 private:
  struct Storage;
  std::shared_ptr<const Storage> storage_;
  Record record_;
};

/// Turns bytes into records, given the attrs of the events that wrote them. Any number of threads
/// may decode at once, while none adds. A copy decodes the same, and records stay valid as it
/// grows.
class LIBPROF_API Decoder {
 public:
  Decoder();
  /// For a stream of one event.
  explicit Decoder(const Attr& attr);
  Decoder(const Decoder& other);
  Decoder(Decoder&& other) noexcept;
  Decoder& operator=(Decoder other) noexcept;
  ~Decoder();

  /// Adds an event, and returns its index. Events are told apart by the ids of their descriptors
  /// (PERF_EVENT_IOC_ID), which all of them must carry at the same place in their records, as with
  /// PERF_SAMPLE_IDENTIFIER. Throws if they cannot be told apart, or for an unknown sample field.
  size_t add_event(const Attr& attr, std::span<const uint64_t> ids = {});
  /// Adds descriptors of an event that is already known. Throws if it is not.
  void add_ids(size_t event_index, std::span<const uint64_t> ids);
  /// Gives a known event its format, for `Sample::field`. Throws if it is not known. Records that
  /// were decoded before stay valid, and lack it.
  void set_tracepoint(size_t event_index, Tracepoint tracepoint);

  size_t event_count() const noexcept;
  std::optional<size_t> event_index_of(uint64_t id) const noexcept;

  /// The record at the start of `bytes`; the next one starts `record.bytes().size()` later. An
  /// AUXTRACE record includes as much of its data as `bytes` holds. Throws if the header is
  /// impossible or the record does not fit.
  Record decode(std::span<const std::byte> bytes) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace libprof::inline v1
