#pragma once

// The sections of the header features, to and from bytes.

#include <optional>
#include <span>

#include <libprof/header_features.hpp>

#include "libprof/perf_data/format.hpp"
#include "libprof/record/encode.hpp"

namespace libprof::inline v1 {

/// Returns whether the section is sound. Not for those that describe the events.
bool decode_feature(Feature feature, Bytes section, HeaderFeatures& features);

/// Nothing if there is nothing to say. The events' attrs all have the same size.
std::optional<ByteBuffer> encode_feature(Feature feature, const HeaderFeatures& features,
                                         std::span<const RecordedEvent> events);

/// A HEADER_BUILD_ID record. The BUILD_ID section is a run of these.
void append_build_id(ByteBuffer& out, const BuildIdEntry& entry);

inline void append_bytes(ByteBuffer& out, Bytes bytes) {
  out.insert(out.end(), bytes.begin(), bytes.end());
}

}  // namespace libprof::inline v1
