#pragma once

// The keys that come from tracepoints' payloads: "trace", "FIELD" and "EVENT.FIELD".

#include <unordered_set>

#include <libprof/replay.hpp>

#include "libprof/profile/keys.hpp"

namespace libprof::inline v1 {

/// A context keeps the values of all these keys as one string, with a NUL after each.
class PayloadKeys {
 public:
  /// For those of `names` that are no other keys and that an event has. Null if there are none.
  /// Throws for a name that is no key at all, if there are fields to suggest.
  static std::shared_ptr<const PayloadKeys> choose(std::span<const RecordedEvent> events,
                                                   std::span<const std::string> names);

  /// Null if it is none of these.
  const KeyDefinition* find(std::string_view name) const;
  KeyValue value_of(const ProfileData& data, uint32_t context, const KeyDefinition& key) const;
  void append_values(std::string& out, const ResolvedSample& sample,
                     const Tracepoint::AddressNamer& namer) const;

 private:
  std::vector<std::optional<Tracepoint>> tracepoints_;  // by event
  std::deque<std::string> names_;
  std::vector<KeyDefinition> definitions_;
  std::vector<std::vector<const PayloadField*>> fields_;  // by key and event; empty for "trace"
};

/// Reads them from samples. Both arguments must outlive it.
class PayloadKeyReader {
 public:
  PayloadKeyReader(const PayloadKeys& keys, Replay& replay);

  /// Equal values give the same view, which lasts as long as this object.
  std::string_view values_of(const ResolvedSample& sample);

 private:
  const PayloadKeys& keys_;
  Tracepoint::AddressNamer namer_;
  std::string values_;
  std::unordered_set<std::string> seen_;
};

}  // namespace libprof::inline v1
