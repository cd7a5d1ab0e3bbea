#pragma once

// The time of day of records, which tells whether a file was written before or after one. The
// kernel's default clock for them is the scheduler's, which no system call reads.

#include <libprof/header_features.hpp>

#include "libprof/symbols/binary_store.hpp"

namespace libprof::inline v1 {

/// As it is now, for the clock of this event's records. Nothing if no event may be opened.
std::optional<ClockOffset> measure_clock_offset(const Attr& attr);

/// Widens the offset that `features` holds, in a section that other readers skip.
void store_clock_offset(HeaderFeatures& features, ClockOffset offset);
std::optional<ClockOffset> stored_clock_offset(const HeaderFeatures& features);

}  // namespace libprof::inline v1
