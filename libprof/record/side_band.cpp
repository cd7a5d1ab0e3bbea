#include <algorithm>

#include <libprof/record.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/record/layout.hpp"

namespace libprof::inline v1 {
namespace {

/// Runs `read` over what follows the header. Initialiser lists are evaluated in order, so the
/// readers below list the fields as the kernel writes them.
template <class Read>
auto read_if(bool matches, const Record& record, Read read)
    -> std::optional<decltype(read(std::declval<Cursor&>()))> {
  if (!matches) return std::nullopt;
  Cursor cursor{record.bytes().subspan(sizeof(perf_event_header))};
  const auto fields = read(cursor);
  if (!cursor.ok())
    fail(std::errc::bad_message,
         "a {} record of {} bytes is too short for its fields: the data is damaged",
         to_string(record.type()), record.bytes().size());
  return fields;
}

int32_t read_id(Cursor& in) { return in.read<int32_t>(); }

void read_mmap2_fields(Cursor& in, uint16_t misc, MmapRecord& mmap) {
  if (misc & misc_mmap_build_id) {
    const size_t size = in.u32() & 0xff;
    const Bytes room = in.take(20);
    mmap.build_id = room.first(std::min(size, room.size()));
  } else {
    mmap.device_major = in.u32();
    mmap.device_minor = in.u32();
    mmap.inode = in.u64();
    mmap.inode_generation = in.u64();
  }
  mmap.protection = in.u32();
  mmap.flags = in.u32();
}

TaskRecord read_task(Cursor& in) {
  return {read_id(in), read_id(in), read_id(in), read_id(in), in.u64()};
}

}  // namespace

std::optional<MmapRecord> Record::mmap() const {
  return read_if(type() == RecordType::mmap || type() == RecordType::mmap2, *this, [&](Cursor& in) {
    MmapRecord mmap{read_id(in), read_id(in), in.u64(), in.u64(), in.u64()};
    if (type() == RecordType::mmap2) read_mmap2_fields(in, misc(), mmap);
    mmap.path = in.c_string();
    mmap.executable = !(misc() & PERF_RECORD_MISC_MMAP_DATA);
    return mmap;
  });
}

std::optional<CommRecord> Record::comm() const {
  return read_if(type() == RecordType::comm, *this, [&](Cursor& in) {
    return CommRecord{read_id(in), read_id(in), in.c_string(),
                      (misc() & PERF_RECORD_MISC_COMM_EXEC) != 0};
  });
}

std::optional<TaskRecord> Record::fork() const {
  auto task = read_if(type() == RecordType::fork, *this, read_task);
  if (task) task->synthesized = misc() & PERF_RECORD_MISC_FORK_EXEC;
  return task;
}

std::optional<TaskRecord> Record::exit() const {
  return read_if(type() == RecordType::exit, *this, read_task);
}

std::optional<LostRecord> Record::lost() const {
  return read_if(type() == RecordType::lost, *this,
                 [](Cursor& in) { return LostRecord{in.u64(), in.u64()}; });
}

std::optional<uint64_t> Record::lost_samples() const {
  return read_if(type() == RecordType::lost_samples, *this, [](Cursor& in) { return in.u64(); });
}

std::optional<ThrottleRecord> Record::throttle() const {
  const bool throttled = type() == RecordType::throttle;
  return read_if(throttled || type() == RecordType::unthrottle, *this, [&](Cursor& in) {
    return ThrottleRecord{in.u64(), in.u64(), in.u64(), throttled};
  });
}

std::optional<ReadRecord> Record::read() const {
  return read_if(type() == RecordType::read && layout_, *this, [&](Cursor& in) {
    ReadRecord read{read_id(in), read_id(in)};
    if (const auto values = ReadValues::decode(in.rest(), layout_->attr()->read_format))
      read.values = *values;
    else
      in.invalidate();
    return read;
  });
}

std::optional<SwitchRecord> Record::context_switch() const {
  const bool cpu_wide = type() == RecordType::context_switch_cpu_wide;
  return read_if(cpu_wide || type() == RecordType::context_switch, *this, [&](Cursor& in) {
    SwitchRecord change{(misc() & PERF_RECORD_MISC_SWITCH_OUT) != 0,
                        (misc() & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0};
    if (cpu_wide) {
      change.other_pid = read_id(in);
      change.other_tid = read_id(in);
    }
    return change;
  });
}

std::optional<AuxRecord> Record::aux() const {
  return read_if(type() == RecordType::aux, *this,
                 [](Cursor& in) { return AuxRecord{in.u64(), in.u64(), in.u64()}; });
}

std::optional<AuxTraceRecord> Record::aux_trace() const {
  return read_if(type() == RecordType::aux_trace, *this, [&](Cursor& in) {
    return AuxTraceRecord{in.u64(),
                          in.u64(),
                          in.u64(),
                          in.u32(),
                          read_id(in),
                          read_id(in),
                          bytes().subspan(load<uint16_t>(6))};
  });
}

std::optional<uint64_t> Record::aux_output_hw_id() const {
  return read_if(type() == RecordType::aux_output_hw_id, *this,
                 [](Cursor& in) { return in.u64(); });
}

std::optional<ItraceStartRecord> Record::itrace_start() const {
  return read_if(type() == RecordType::itrace_start, *this,
                 [](Cursor& in) { return ItraceStartRecord{read_id(in), read_id(in)}; });
}

std::optional<NamespacesRecord> Record::namespaces() const {
  return read_if(type() == RecordType::namespaces, *this, [](Cursor& in) {
    using Link = NamespacesRecord::Link;
    return NamespacesRecord{read_id(in), read_id(in),
                            PackedSpan<Link>{in.take(in.u64(), sizeof(Link))}};
  });
}

std::optional<KsymbolRecord> Record::ksymbol() const {
  return read_if(type() == RecordType::ksymbol, *this, [](Cursor& in) {
    return KsymbolRecord{in.u64(), in.u32(), in.u16(), (in.u16() & 1) != 0, in.c_string()};
  });
}

std::optional<BpfEventRecord> Record::bpf_event() const {
  return read_if(type() == RecordType::bpf_event, *this, [](Cursor& in) {
    return BpfEventRecord{in.u16(), in.u16(), in.u32(), in.take(8)};
  });
}

std::optional<CgroupRecord> Record::cgroup() const {
  return read_if(type() == RecordType::cgroup, *this,
                 [](Cursor& in) { return CgroupRecord{in.u64(), in.c_string()}; });
}

std::optional<TextPokeRecord> Record::text_poke() const {
  return read_if(type() == RecordType::text_poke, *this, [](Cursor& in) {
    const uint64_t address = in.u64();
    const size_t old_size = in.u16();
    const size_t new_size = in.u16();
    return TextPokeRecord{address, in.take(old_size), in.take(new_size)};
  });
}

std::optional<DeferredCallChainRecord> Record::deferred_call_chain() const {
  return read_if(type() == RecordType::deferred_call_chain, *this, [](Cursor& in) {
    return DeferredCallChainRecord{in.u64(), PackedSpan<uint64_t>{in.take(in.u64(), 8)}};
  });
}

}  // namespace libprof::inline v1
