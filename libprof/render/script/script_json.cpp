#include <libprof/recording_text.hpp>

#include "libprof/base/text.hpp"
#include "libprof/record/hardware_text.hpp"
#include "libprof/render/recording/record_dump.hpp"
#include "libprof/render/script/script_lines.hpp"

namespace libprof::inline v1 {
namespace {

/// Starts a member, after a comma unless it is its object's first.
TextBuffer& member(TextBuffer& out, std::string_view name) {
  if (out.view().back() != '{') out << ',';
  return out << '"' << name << "\":";
}

/// As a string, since most readers of JSON hold numbers in doubles.
void append_hex(TextBuffer& out, uint64_t value) { (out << "\"0x").hex(value) << '"'; }

}  // namespace

JsonLines::JsonLines(const ScriptSource& source) : source_(source) {
  for (const RecordedEvent& event : source.recording.events())
    append_json_string(event_names_.emplace_back(), event.name);
}

void JsonLines::add(ScriptBatch& batch, const ResolvedSample& sample, uint64_t time) {
  TextBuffer& out = batch.text;
  const FieldSet fields = source_.fields[sample.event_index];
  const Sample& values = *sample.fields;
  const auto number = [&](FieldSet field, std::string_view name, auto value) {
    if (fields & field) member(out, name).decimal(value);
  };
  if (sample.comm.data() != comm_) {
    comm_ = sample.comm.data();
    comm_text_.clear();
    append_json(comm_text_, sample.comm);
  }

  out << '{';
  if (fields & field::comm) member(out, "comm") << comm_text_.view();
  number(field::pid, "pid", sample.pid);
  number(field::tid, "tid", sample.tid);
  number(field::cpu, "cpu", values.cpu().value_or(0));
  if (fields & field::misc) append_json(member(out, "misc"), misc_letters(*sample.record));
  number(field::time, "time_ns", time);
  number(field::period, "period", sample.period);
  if (fields & field::event) member(out, "event") << event_names_[sample.event_index];
  if (fields & field::trace) payloads_.append_json(member(out, "trace"), sample);

  if (fields & field::addr) append_hex(member(out, "addr"), values.address().value_or(0));
  if (fields & field::data_src) {
    append_hex(member(out, "data_src"), values.data_source().value_or(0));
    append_json(member(out, "data_src_text"), data_source_text(values.data_source().value_or(0)));
  }
  number(field::weight, "weight", values.weight().value_or(0));
  number(field::ins_lat, "ins_lat", values.weight_parts().value_or(WeightParts{}).second);
  number(field::retire_lat, "retire_lat", values.weight_parts().value_or(WeightParts{}).third);
  if (fields & field::phys_addr)
    append_hex(member(out, "phys_addr"), values.physical_address().value_or(0));
  number(field::data_page_size, "data_page_size", values.data_page_size().value_or(0));
  number(field::code_page_size, "code_page_size", values.code_page_size().value_or(0));
  if (fields & field::iregs) append_registers(out, "iregs", values.interrupt_registers());
  if (fields & field::uregs) append_registers(out, "uregs", values.user_registers());
  if (fields & (field::brstack | field::brstacksym)) append_branches(out, fields, sample);

  if (fields & field::ip) {
    if (out.view().back() != '{') out << ',';
    batch.add_hole({&sample.ip, 1}, fields & ~field::stack);
  }
  if (fields & field::stack) {
    out << R"(,"stack":[)";
    batch.add_hole(sample.stack, fields);
    out << ']';
  }
  out << "}\n";
}

void JsonLines::append_place(TextBuffer& out, std::string_view name, int32_t pid, uint64_t address,
                             FieldSet fields) {
  append_hex(member(member(out, name) << '{', "ip"), address);
  if (fields & field::brstacksym)
    append_json_place(out, *source_.replay.resolve(pid, address).frame,
                      fields | field::sym | field::symoff);
  out << '}';
}

void JsonLines::append_registers(TextBuffer& out, std::string_view name,
                                 const std::optional<Registers>& registers) const {
  if (!registers) return;
  member(out, name) << '{';
  for (unsigned number = 0; number < 64; number++)
    if (const auto value = registers->get(number))
      append_hex(member(out, register_name(source_.architecture, number)), *value);
  out << '}';
}

void JsonLines::append_branches(TextBuffer& out, FieldSet fields, const ResolvedSample& sample) {
  const auto stack = sample.fields->branch_stack();
  if (!stack) return;
  member(out, "brstack") << '[';
  for (const Branch branch : stack->branches) {
    out << (out.view().back() == '[' ? "{" : ",{");
    append_place(out, "from", sample.pid, branch.from, fields);
    append_place(out, "to", sample.pid, branch.to, fields);
    if (branch.mispredicted() || branch.predicted())
      member(out, "mispredicted") << (branch.predicted() ? "false" : "true");
    member(out, "cycles").decimal(branch.cycles());
    if (const std::string_view type = branch_type_name(branch); !type.empty())
      append_json(member(out, "type"), type);
    out << '}';
  }
  out << ']';
}

}  // namespace libprof::inline v1
