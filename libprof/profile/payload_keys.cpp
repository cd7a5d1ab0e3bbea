#include "libprof/profile/payload_keys.hpp"

#include <algorithm>

#include "libprof/base/fail.hpp"
#include "libprof/base/pattern.hpp"
#include "libprof/base/text.hpp"
#include "libprof/replay/payloads.hpp"
#include "libprof/tracepoint/printer.hpp"

namespace libprof::inline v1 {
namespace {

constexpr std::string_view whole_payload_key = "trace";

const PayloadField* field_for_key(const RecordedEvent& event, std::string_view key) {
  if (!event.tracepoint) return nullptr;
  const Tracepoint& tracepoint = *event.tracepoint;
  const size_t dot = key.rfind('.');
  const std::string_view owner = key.substr(0, dot);
  if (dot != std::string_view::npos && owner != event.name &&
      !name_matches(owner, tracepoint.name()) &&
      !name_matches(owner, tracepoint.system() + ":" + tracepoint.name()))
    return nullptr;
  for (const PayloadField& field : tracepoint.fields())
    if (equal_ignoring_case(field.name, key.substr(dot + 1))) return &field;
  return nullptr;
}

[[noreturn]] void refuse_payload_key(std::span<const RecordedEvent> events, std::string_view key) {
  constexpr size_t most_listed = 8;
  std::vector<std::string> lines;
  for (const RecordedEvent& event : events)
    if (event.tracepoint && lines.size() < most_listed)
      lines.push_back(
          str_format("  {}: {}", printable(event.name), field_names(*event.tracepoint)));
  fail(std::errc::invalid_argument,
       "'{}' is neither a sort key nor a field of a tracepoint; use {}, trace, or one of these "
       "fields:\n{}",
       printable(key), join(key_names(), ", "), join(lines, "\n"));
}

}  // namespace

std::shared_ptr<const PayloadKeys> PayloadKeys::choose(std::span<const RecordedEvent> events,
                                                       std::span<const std::string> names) {
  if (std::none_of(events.begin(), events.end(),
                   [](const RecordedEvent& event) { return event.tracepoint.has_value(); }))
    return nullptr;
  auto keys = std::make_shared<PayloadKeys>();
  for (const std::string& typed : names) {
    if (find_fixed_key(typed) || keys->find(typed)) continue;
    const std::string_view name = keys->names_.emplace_back(trim(typed));
    const bool is_whole = equal_ignoring_case(name, whole_payload_key);
    keys->definitions_.push_back({name,
                                  is_whole ? "Trace output" : name.substr(name.rfind('.') + 1),
                                  KeyDefinition::Subject::context, 0, nullptr});
    std::vector<const PayloadField*>& fields = keys->fields_.emplace_back();
    if (is_whole) continue;
    for (const RecordedEvent& event : events) fields.push_back(field_for_key(event, name));
    if (std::count(fields.begin(), fields.end(), nullptr) == std::ssize(fields))
      refuse_payload_key(events, name);
  }
  for (const RecordedEvent& event : events) keys->tracepoints_.push_back(event.tracepoint);
  return keys->definitions_.empty() ? nullptr : keys;
}

const KeyDefinition* PayloadKeys::find(std::string_view name) const {
  for (const KeyDefinition& key : definitions_)
    if (equal_ignoring_case(key.name, trim(name))) return &key;
  return nullptr;
}

KeyValue PayloadKeys::value_of(const ProfileData& data, uint32_t context,
                               const KeyDefinition& key) const {
  Cursor values{bytes_of(data.strings[data.contexts[context].payload])};
  for (const KeyDefinition* before = definitions_.data(); before != &key; before++)
    values.c_string();
  const std::string_view text = values.c_string();
  return {parse_integer<int64_t>(text).value_or(0), std::string{text}};
}

void PayloadKeys::append_values(std::string& out, const ResolvedSample& sample,
                                const Tracepoint::AddressNamer& namer) const {
  const std::optional<Tracepoint>& tracepoint = tracepoints_[sample.event_index];
  const Bytes payload = payload_of(sample);
  if (!tracepoint || payload.empty()) return;
  const PayloadPrinter& printer = PayloadPrinter::of(*tracepoint);
  for (const std::vector<const PayloadField*>& fields : fields_) {
    if (fields.empty())
      printer.append(out, payload, namer);
    else if (const PayloadField* field = fields[sample.event_index])
      printer.append_field(out, *field, payload, namer);
    out += '\0';
  }
}

PayloadKeyReader::PayloadKeyReader(const PayloadKeys& keys, Replay& replay)
    : keys_(keys), namer_(kernel_namer(replay)) {}

std::string_view PayloadKeyReader::values_of(const ResolvedSample& sample) {
  values_.clear();
  keys_.append_values(values_, sample, namer_);
  return *seen_.insert(values_).first;
}

}  // namespace libprof::inline v1
