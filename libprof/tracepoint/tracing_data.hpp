#pragma once

// The formats of tracepoints as they travel in a recording, in trace-cmd's layout.

#include <map>
#include <set>
#include <vector>

#include "libprof/tracepoint/format.hpp"

namespace libprof::inline v1 {

constexpr std::string_view tracing_data_magic = "\x17\x08\x44tracing";

std::vector<std::byte> encode_tracing_data(std::span<const Tracepoint> tracepoints);

/// Those of `wanted` whose formats are there and well-formed, by their ids.
std::map<uint64_t, Tracepoint> decode_tracing_data(Bytes data, const std::set<uint64_t>& wanted);

}  // namespace libprof::inline v1
