#pragma once

#include <libprof/replay.hpp>

#include "libprof/base/json.hpp"
#include "libprof/base/text_buffer.hpp"

namespace libprof::inline v1 {

class PayloadPrinter;

/// The field `trace` of a script.
class ScriptPayloads {
 public:
  /// Both must outlive it.
  ScriptPayloads(std::span<const RecordedEvent> events, Replay& replay);

  void append_text(TextBuffer& out, const ResolvedSample& sample);
  /// An object with a member for each field.
  void add_json(JsonWriter<TextBuffer>& json, const ResolvedSample& sample);

 private:
  std::span<const RecordedEvent> events_;
  std::vector<const PayloadPrinter*> printers_;  // by event, once it is met
  Tracepoint::AddressNamer namer_;
  std::string text_;
};

}  // namespace libprof::inline v1
