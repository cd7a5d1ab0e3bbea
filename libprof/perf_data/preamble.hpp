#pragma once

// What a writer puts before and after the records.

#include <span>

#include "libprof/perf_data/features.hpp"

namespace libprof::inline v1 {

/// The header of an unfinished file without records, and the events. `header` gets their places.
/// A copy of the tracing data lies between the attrs and the records, where other readers do not
/// look, for a file that is never finished.
ByteBuffer encode_file_start(std::span<const RecordedEvent> events, Bytes tracing_data,
                             FileHeader& header);
/// The features, for the end of the header's data. `header` gets their bits.
ByteBuffer encode_file_end(std::span<const RecordedEvent> events, const HeaderFeatures& features,
                           FileHeader& header);
/// The header of a pipe, and records with the events and the features.
ByteBuffer encode_pipe_start(std::span<const RecordedEvent> events, const HeaderFeatures& features);

/// Records that repeat what a reader needs most, for a file that never gets its features.
void append_event_updates(ByteBuffer& out, std::span<const RecordedEvent> events);
/// Nothing, if there is no such section or a record cannot hold it.
void append_feature_record(ByteBuffer& out, Feature feature, const HeaderFeatures& features,
                           std::span<const RecordedEvent> events);

}  // namespace libprof::inline v1
