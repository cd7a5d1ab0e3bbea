#pragma once

#include <memory>

#include "libprof/base/descriptor.hpp"
#include "libprof/file/description.hpp"
#include "libprof/file/source.hpp"

namespace libprof::inline v0 {

/// A recording whose header has been read.
struct OpenedRecording {
  Descriptor file;
  std::unique_ptr<ByteSource> records;
  uint64_t offset = 0;  // of the first record
};

/// Opens a file, a FIFO, or the folder of `perf record --kcore`.
Descriptor open_recording_path(const std::string& path);

/// Fills in all that the header says. Throws if no record could be understood without the rest.
OpenedRecording read_header(Descriptor file, RecordingDescription& description);

}  // namespace libprof::inline v0
