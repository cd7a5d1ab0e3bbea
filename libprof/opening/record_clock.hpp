#pragma once

// Converts records' timestamps to the time of day, to tell whether a file was written before or
// after a record. By default the timestamps come from the scheduler's clock, which no system call
// reads.

#include <libprof/header_features.hpp>

#include "libprof/symbols/binary_store.hpp"

namespace libprof::inline v1 {

/// As it is now, for the clock of this event's records. Nothing if no event may be opened.
std::optional<ClockOffset> measure_clock_offset(const Attr& attr);

/// Stores the offset in a header section that other readers skip. If `features` has one already,
/// the stored range is widened to cover both.
void store_clock_offset(HeaderFeatures& features, ClockOffset offset);
std::optional<ClockOffset> stored_clock_offset(const HeaderFeatures& features);

}  // namespace libprof::inline v1
