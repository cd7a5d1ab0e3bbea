#pragma once

#include <memory>
#include <vector>

#include "libprof/base/descriptor.hpp"
#include "libprof/perf_data/description.hpp"
#include "libprof/perf_data/source.hpp"

namespace libprof::inline v1 {

/// A file of records. `perf record --threads` makes a folder with several; all else has one.
struct RecordingPart {
  std::unique_ptr<const Descriptor> file;  // which `records` refers to
  std::unique_ptr<ByteSource> records;
  uint64_t offset = 0;  // of the first record
};

// These fill in all that the header says. They throw if no record could be understood.

/// A file, a FIFO or a folder, at the path that the description is named after.
std::vector<RecordingPart> open_recording(RecordingDescription& description);
std::vector<RecordingPart> open_recording(int fd, RecordingDescription& description);

}  // namespace libprof::inline v1
