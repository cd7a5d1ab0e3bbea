#pragma once

#include <string>
#include <string_view>

#include <libprof/recording.hpp>

namespace libprof::inline v1 {

/// Appends what `perf script -D` prints of the record that `recording` gave last: its bytes and its
/// fields. perf goes on after a sample with " ... thread: COMM:TID" and " ...... dso: PATH", which
/// take a Replay. To see the records as they are stored, open the recording without
/// `merge_deferred_call_chains`. A record that is too short for its fields is said to be so.
void append_record_dump(std::string& out, const Recording& recording, const Record& record);

/// perf's name for a register of `Registers`, such as "AX" or "x29", on an architecture as
/// `HeaderFeatures` names it or, if that is empty, on this one. "unknown" for any other.
std::string register_name(std::string_view architecture, unsigned number);

}  // namespace libprof::inline v1
