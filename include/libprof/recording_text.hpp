#pragma once

#include <span>
#include <string>
#include <string_view>

#include <libprof/export.hpp>
#include <libprof/recording.hpp>

// A recording and its records as perf prints them. Every text ends its last line, and has the
// control characters in the recording's names escaped. These keep no state, so any thread may call
// them for a recording that no other is reading.

namespace libprof::inline v0 {

enum class HeaderDetail {
  brief,
  /// With the topology and the caches, as with `perf report --header -I`.
  full,
};

/// What `perf report --header-only` prints.
LIBPROF_API std::string header_text(const Recording& recording,
                                    HeaderDetail detail = HeaderDetail::brief);

enum class EventDetail { names, groups, rates, attrs };

/// What `perf evlist` prints, plain or with -g, -F or -v, but for its tips.
LIBPROF_API std::string events_text(std::span<const RecordedEvent> events,
                                    EventDetail detail = EventDetail::names);

/// Appends what `perf script --show-task-events` and its like print of a record, from
/// "PERF_RECORD_" on. Throws if the record is too short for its fields.
LIBPROF_API void append_record_text(std::string& out, const Record& record);

/// Appends what `perf script -D` prints of the record that `recording` gave last: its bytes and its
/// fields. perf goes on after a sample with " ... thread: COMM:TID" and " ...... dso: PATH", which
/// take a Replay. To see the records as they are stored, open the recording without
/// `merge_deferred_call_chains`. A record that is too short for its fields is said to be so.
LIBPROF_API void append_record_dump(std::string& out, const Recording& recording,
                                    const Record& record);

/// Reads all the records that are left, and gives the table of `perf report --stats`. Throws what
/// reading and decoding throw.
LIBPROF_API std::string record_counts_text(Recording& recording);

/// perf's name for a register of `Registers`, such as "AX" or "x29", on an architecture as
/// `HeaderFeatures` names it or, if that is empty, on this one. "unknown" for any other.
LIBPROF_API std::string register_name(std::string_view architecture, unsigned number);

}  // namespace libprof::inline v0
