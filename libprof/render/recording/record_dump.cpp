#include "libprof/render/recording/record_dump.hpp"

#include <libprof/recording_text.hpp>

#include "libprof/base/text.hpp"
#include "libprof/perf_data/format.hpp"
#include "libprof/record/hardware_text.hpp"
#include "libprof/record/layout.hpp"
#include "libprof/render/recording/record_text.hpp"

namespace libprof::inline v1 {
namespace {

void append_hex_dump(std::string& out, Bytes bytes) {
  constexpr size_t width = 16;
  str_append(out, ".\n. ... raw event: size {} bytes\n", bytes.size());
  for (size_t start = 0; start < bytes.size(); start += width) {
    str_append(out, ".  {:04x}: ", start);
    char line[4 * width + 3];
    std::memset(line, ' ', sizeof line);
    for (size_t column = 0; column < width && start + column < bytes.size(); column++) {
      const auto byte = static_cast<uint8_t>(bytes[start + column]);
      line[3 * column + 1] = "0123456789abcdef"[byte >> 4];
      line[3 * column + 2] = "0123456789abcdef"[byte & 15];
      line[3 * width + 2 + column] = byte >= ' ' && byte <= '~' ? static_cast<char>(byte) : '.';
    }
    line[sizeof line - 1] = '\n';
    out.append(line, sizeof line);
  }
  out += '\n';
}

std::string_view context_name(uint64_t address) {
  // clang-format off
  switch (address) {
    case PERF_CONTEXT_HV: return " (PERF_CONTEXT_HV)";
    case PERF_CONTEXT_KERNEL: return " (PERF_CONTEXT_KERNEL)";
    case PERF_CONTEXT_USER: return " (PERF_CONTEXT_USER)";
    case PERF_CONTEXT_GUEST: return " (PERF_CONTEXT_GUEST)";
    case PERF_CONTEXT_GUEST_KERNEL: return " (PERF_CONTEXT_GUEST_KERNEL)";
    case PERF_CONTEXT_GUEST_USER: return " (PERF_CONTEXT_GUEST_USER)";
    case context_user_deferred: return " (PERF_CONTEXT_USER_DEFERRED)";
    default: return "";
  }
  // clang-format on
}

void append_call_chain(std::string& out, PackedSpan<uint64_t> chain) {
  str_append(out, "... FP chain: nr:{}\n", chain.size());
  for (size_t index = 0; index < chain.size(); index++)
    str_append(out, "..... {:2}: {:016x}{}\n", index, chain[index], context_name(chain[index]));
  if (chain.size() > 1 && chain[chain.size() - 2] == context_user_deferred)
    out += "...... (deferred)\n";
}

void append_branches(std::string& out, const BranchStack& stack) {
  static constexpr std::string_view types[] = {
      "",       "COND",      "UNCOND",   "IND",  "CALL", "IND_CALL", "RET",   "SYSCALL",
      "SYSRET", "COND_CALL", "COND_RET", "ERET", "IRQ",  "SERROR",   "NO_TX", "EXTEND_ABI"};
  static constexpr std::string_view speculations[] = {"", "SPEC_WRONG_PATH",
                                                      "NON_SPEC_CORRECT_PATH", "SPEC_CORRECT_PATH"};
  str_append(out, "... branch stack: nr:{}\n", stack.branches.size());
  size_t index = 0;
  for (const Branch branch : stack.branches)
    str_append(out, "..... {:2}: {:016x} -> {:016x} {} cycles {}{}{}{} {:x} {} {}\n", index++,
               branch.from, branch.to, branch.cycles(), branch.mispredicted() ? 'M' : ' ',
               branch.predicted() ? 'P' : ' ', branch.aborted() ? 'A' : ' ',
               branch.in_transaction() ? 'T' : ' ', branch.flags >> 33, types[branch.type()],
               speculations[branch.speculation()]);
  if (!stack.counters.empty()) str_append(out, "... branch stack counters: nr:{}\n", index);
  index = 0;
  for (const uint64_t word : stack.counters)
    str_append(out, "..... {:2}: {:016x}\n", index++, word);
}

void append_registers(std::string& out, std::string_view kind, const Registers& registers,
                      std::string_view architecture) {
  if (registers.abi == PERF_SAMPLE_REGS_ABI_NONE) return;
  str_append(out, "... {} regs: mask {:#x} ABI {}-bit\n", kind, registers.mask,
             registers.abi == PERF_SAMPLE_REGS_ABI_32 ? 32 : 64);
  for (unsigned number = 0; number < 64; number++)
    if (const auto value = registers.get(number))
      str_append(out, ".... {:<5} {:#018x}\n", register_name(architecture, number), *value);
}

void append_values(std::string& out, const ReadValues& values, bool group) {
  out += "... sample_read:\n";
  if (const auto time = values.time_enabled())
    str_append(out, "...... time enabled {:016x}\n", *time);
  if (const auto time = values.time_running())
    str_append(out, "...... time running {:016x}\n", *time);
  if (group) str_append(out, ".... group nr {}\n", values.size());
  for (size_t index = 0; index < values.size(); index++) {
    const ReadValues::Value value = values[index];
    str_append(out, "..... id {:016x}, value {:016x}", value.id.value_or(0), value.count);
    if (value.lost) str_append(out, ", lost {}", *value.lost);
    out += '\n';
  }
}

void append_memory_fields(std::string& out, const Sample& sample) {
  if (const auto parts = sample.weight_parts())
    str_append(out, "... weight: {},{:#x},{:#x}\n", parts->first, parts->second, parts->third);
  else if (const auto weight = sample.weight())
    str_append(out, "... weight: {}\n", *weight);
  if (const auto source = sample.data_source()) str_append(out, " . data_src: {:#x}\n", *source);
  if (const auto address = sample.physical_address())
    str_append(out, " .. phys_addr: {:#x}\n", *address);
  if (const auto size = sample.data_page_size())
    str_append(out, " .. data page size: {}\n", page_size_text(*size));
  if (const auto size = sample.code_page_size())
    str_append(out, " .. code page size: {}\n", page_size_text(*size));
}

void append_sample(std::string& out, const Record& record, const Sample& sample,
                   const perf_event_attr& attr, std::string_view architecture) {
  str_append(out, "PERF_RECORD_SAMPLE(IP, {:#x}): {}/{}: {} period: {} addr: {}\n", record.misc(),
             sample.pid().value_or(-1), sample.tid().value_or(-1),
             prefixed_hex(sample.ip().value_or(0)), sample.period().value_or(attr.sample_period),
             prefixed_hex(sample.address().value_or(0)));
  if (const auto chain = sample.call_chain()) append_call_chain(out, *chain);
  if (const auto stack = sample.branch_stack()) append_branches(out, *stack);
  if (const auto user = sample.user_registers()) append_registers(out, "user", *user, architecture);
  if (const auto interrupt = sample.interrupt_registers())
    append_registers(out, "intr", *interrupt, architecture);
  if (const auto stack = sample.user_stack())
    str_append(out, "... ustack: size {}, offset {:#x}\n", stack->bytes.size(),
               sample.bytes_of(PERF_SAMPLE_STACK_USER).data() - record.bytes().data());
  append_memory_fields(out, sample);
  if (const auto flags = sample.transaction()) str_append(out, "... transaction: {:x}\n", *flags);
  if (const auto values = sample.values())
    append_values(out, *values, attr.read_format & PERF_FORMAT_GROUP);
}

void append_read(std::string& out, const ReadRecord& read, const Recording& recording,
                 size_t event_index) {
  for (size_t index = 0; index < read.values.size(); index++) {
    const ReadValues::Value value = read.values[index];
    const size_t event = recording.event_index_of(value.id.value_or(0)).value_or(event_index);
    str_append(out, "{}: {} {} {} {}\n", index ? "... member" : "PERF_RECORD_READ", read.pid,
               read.tid, printable(recording.events()[event].name), value.count);
    if (const auto time = read.values.time_enabled())
      str_append(out, "... time enabled : {}\n", *time);
    if (const auto time = read.values.time_running())
      str_append(out, "... time running : {}\n", *time);
    if (value.id) str_append(out, "... id           : {}\n", *value.id);
    if (value.lost) str_append(out, "... lost         : {}\n", *value.lost);
  }
}

void append_id_index(std::string& out, Cursor fields) {
  const uint64_t count = fields.u64();
  str_append(out, "PERF_RECORD_ID_INDEX nr: {}\n", count);
  for (const auto entry : PackedSpan<std::array<int64_t, 4>>{fields.take(count, 32)})
    str_append(out, " ... id: {}  idx: {}  cpu: {}  tid: {}\n", entry[0], entry[1], entry[2],
               entry[3]);
}

void append_event_update(std::string& out, Cursor fields) {
  const auto what = fields.read<EventUpdate>();
  str_append(out, "PERF_RECORD_EVENT_UPDATE\n... id:    {}\n", fields.u64());
  if (what == EventUpdate::scale) str_append(out, "... scale: {:f}\n", fields.read<double>());
  if (what == EventUpdate::unit || what == EventUpdate::name)
    str_append(out, "... {}:  {}\n", what == EventUpdate::unit ? "unit" : "name",
               printable(text_before_nul(fields.rest())));
}

void append_fields(std::string& out, const Recording& recording, const Record& record) {
  const Cursor body{record.bytes().subspan(sizeof(perf_event_header))};
  if (const auto sample = record.sample()) {
    append_sample(out, record, *sample, **record.attr(), recording.features().architecture);
  } else if (const auto rest = record.deferred_call_chain()) {
    const SampleId id = record.sample_id();
    str_append(out, "PERF_RECORD_CALLCHAIN_DEFERRED(IP, {:#x}): {}/{}: {:#x}\n", record.misc(),
               id.pid.value_or(-1), id.tid.value_or(-1), rest->cookie);
    append_call_chain(out, rest->call_chain);
  } else if (const auto read = record.read()) {
    append_read(out, *read, recording, record.event_index().value_or(0));
  } else if (const auto lost = record.lost()) {
    str_append(out, "PERF_RECORD_LOST: id:{}: lost:{}\n", lost->id, lost->count);
  } else if (record.type() == RecordType::id_index) {
    append_id_index(out, body);
  } else if (record.type() == RecordType::event_update) {
    append_event_update(out, body);
  } else {
    append_record_text(out, record);
  }
}

}  // namespace

void append_record_dump(std::string& out, const Recording& recording, const Record& record) {
  const auto header = load_unaligned<perf_event_header>(record.bytes().data());
  const std::string offset = prefixed_hex(recording.offset());
  str_append(out, "\n{}@{} [{:#x}]: event: {}\n", offset, printable(recording.name()), header.size,
             header.type);
  append_hex_dump(out, record.bytes().first(std::min<size_t>(header.size, record.bytes().size())));

  const SampleId id = record.sample_id();
  const Attr& attr = record.attr() ? *record.attr() : recording.events()[0].attr;
  if (attr->sample_type & PERF_SAMPLE_CPU) str_append(out, "{} ", id.cpu.value_or(0));
  if (attr->sample_type & PERF_SAMPLE_TIME) str_append(out, "{} ", id.time.value_or(0));
  str_append(out, "{} [{:#x}]: ", offset, header.size);
  const size_t start = out.size();
  try {
    append_fields(out, recording, record);
  } catch (const Error& error) {
    out.resize(start);
    str_append(out, "PERF_RECORD_{}: {}\n", to_string(record.type()), error.what());
  }
}

}  // namespace libprof::inline v1
