#pragma once

#include <algorithm>
#include <functional>

#include <libprof/recording.hpp>

namespace libprof::inline v1 {

/// Visits the rest of a recording. Now and then `progress`, if any, gets the share that is done.
template <class Visit>
void read_records(Recording& recording, const std::function<void(double)>& progress, Visit visit) {
  constexpr uint64_t records_per_progress_call = 4096;
  const RecordingLayout& layout = recording.layout();
  const bool reports_progress = progress && layout.data_size;
  uint64_t records = 0;
  double done = 0;
  for (const Record& record : recording) {
    visit(record);
    if (!reports_progress || ++records % records_per_progress_call) continue;
    done = std::clamp(static_cast<double>(recording.offset() - layout.data_offset) /
                          static_cast<double>(layout.data_size),
                      done, 1.0);
    progress(done);
  }
}

}  // namespace libprof::inline v1
