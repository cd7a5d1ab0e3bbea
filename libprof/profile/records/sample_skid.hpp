#pragma once

#include "libprof/data_types/analyser.hpp"
#include "libprof/replay/frames.hpp"

namespace libprof::inline v1 {

/// Where a sample lies, seen from the instruction that caused it.
Skid skid_of(const ResolvedSample& sample, const perf_event_attr& event);

inline Hit hit_at(const InternedFrame& frame, Skid skid, uint64_t samples) {
  return {frame.module().binary, frame.position(), skid, samples};
}

}  // namespace libprof::inline v1
