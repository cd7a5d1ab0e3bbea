#include "libprof/render/script/script_payload.hpp"

#include "libprof/base/text.hpp"
#include "libprof/replay/payloads.hpp"
#include "libprof/tracepoint/printer.hpp"

namespace libprof::inline v1 {
namespace {

void append_json_elements(TextBuffer& out, const PayloadField& field, const PayloadValue& value) {
  for (size_t index = 0; index < value.size(); index++) {
    if (index) out << ',';
    if (holds_address(field))
      (out << "\"0x").hex(value[index]) << '"';
    else if (value.is_signed())
      out.decimal(value[index]);
    else
      out.decimal(static_cast<uint64_t>(value[index]));
  }
}

}  // namespace

ScriptPayloads::ScriptPayloads(std::span<const RecordedEvent> events, Replay& replay)
    : events_(events), printers_(events.size()), namer_(kernel_namer(replay)) {}

void ScriptPayloads::append_text(TextBuffer& out, const ResolvedSample& sample) {
  const std::optional<Tracepoint>& tracepoint = events_[sample.event_index].tracepoint;
  const Bytes payload = payload_of(sample);
  if (!tracepoint || payload.empty()) return;
  const PayloadPrinter*& printer = printers_[sample.event_index];
  if (!printer) printer = &PayloadPrinter::of(*tracepoint);
  text_.clear();
  printer->append(text_, payload, namer_);
  out << text_;
}

void ScriptPayloads::append_json(TextBuffer& out, const ResolvedSample& sample) {
  const std::optional<Tracepoint>& tracepoint = events_[sample.event_index].tracepoint;
  const Bytes payload = payload_of(sample);
  const auto append_string = [&](std::string_view text) {
    text_.clear();
    append_json_string(text_, text);
    out << text_;
  };
  const size_t start = (out << '{').size();
  if (tracepoint && !payload.empty())
    for (const PayloadField& field : tracepoint->fields()) {
      const auto value = is_common(field) ? std::nullopt : field.read(payload);
      if (!value || out.size() - start > most_payload_text) continue;
      if (out.size() > start) out << ',';
      append_string(field.name);
      out << (field.kind == PayloadValue::Kind::array ? ":[" : ":");
      if (field.kind == PayloadValue::Kind::string)
        append_string(value->string());
      else
        append_json_elements(out, field, *value);
      if (field.kind == PayloadValue::Kind::array) out << ']';
    }
  out << '}';
}

}  // namespace libprof::inline v1
