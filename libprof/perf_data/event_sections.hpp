#pragma once

// The EVENT_DESC and GROUP_DESC sections.

#include "libprof/perf_data/section.hpp"

namespace libprof::inline v1 {

// These return whether the section is sound.

/// Names those of the events that have no name yet.
bool decode_event_names(Bytes section, std::span<RecordedEvent> events);
bool decode_groups(Bytes section, std::span<RecordedEvent> events);

void write_event_descriptions(SectionWriter& out, std::span<const RecordedEvent> events);
/// Nothing, if there are no groups.
void write_groups(SectionWriter& out, std::span<const RecordedEvent> events);

}  // namespace libprof::inline v1
