#include "libprof/render/script/script_payload.hpp"

#include "libprof/base/text.hpp"
#include "libprof/replay/payloads.hpp"
#include "libprof/tracepoint/printer.hpp"

namespace libprof::inline v1 {
namespace {

void add_elements(JsonWriter<TextBuffer>& json, const PayloadField& field,
                  const PayloadValue& value) {
  for (size_t index = 0; index < value.size(); index++) {
    if (holds_address(field))
      json.address(value[index]);
    else if (value.is_signed())
      json.value(value[index]);
    else
      json.value(static_cast<uint64_t>(value[index]));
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

void ScriptPayloads::add_json(JsonWriter<TextBuffer>& json, const ResolvedSample& sample) {
  const std::optional<Tracepoint>& tracepoint = events_[sample.event_index].tracepoint;
  const Bytes payload = payload_of(sample);
  json.object([&] {
    if (!tracepoint || payload.empty()) return;
    const size_t start = json.out().size();
    for (const PayloadField& field : tracepoint->fields()) {
      const auto value = is_common(field) ? std::nullopt : field.read(payload);
      if (!value || json.out().size() - start > most_payload_text) continue;
      json.untrusted_key(field.name);
      if (field.kind == PayloadValue::Kind::string)
        json.value(value->string());
      else if (field.kind == PayloadValue::Kind::array)
        json.array([&] { add_elements(json, field, *value); });
      else
        add_elements(json, field, *value);
    }
  });
}

}  // namespace libprof::inline v1
