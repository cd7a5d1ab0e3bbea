#pragma once

#include <libprof/replay.hpp>
#include <libprof/tracepoint.hpp>

#include "libprof/base/flat_map.hpp"
#include "libprof/base/format.hpp"

namespace libprof::inline v1 {

/// Names the kernel's addresses in payloads, each once. The replay must outlive it.
inline Tracepoint::AddressNamer kernel_namer(Replay& replay) {
  return [&replay, names = FlatMap<uint64_t, std::string>{}](uint64_t address) mutable {
    const auto [name, is_new] = names.insert(address);
    if (!is_new) return name;
    const Frame& frame = *replay.resolve(-1, address).frame;
    if (frame.in_kernel() && !frame.symbol().empty())
      name = str_format("{}+{:#x}", frame.symbol(), frame.locate().symbol_offset);
    return name;
  };
}

/// The sample's raw payload. It is empty for the other members of a group that is sampled by its
/// leader, since the record has only the leader's payload.
inline std::span<const std::byte> payload_of(const ResolvedSample& sample) {
  if (sample.record->event_index() != sample.event_index) return {};
  return sample.fields->raw().value_or(std::span<const std::byte>{});
}

}  // namespace libprof::inline v1
