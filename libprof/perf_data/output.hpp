#pragma once

#include <string>

#include "libprof/base/descriptor.hpp"

namespace libprof::inline v1 {

/// A new file with mode 0600, or the FIFO or device that is already there. A file that is in the
/// way is renamed to PATH.old or removed, never written to: it may have other names or owners.
Descriptor create_recording_file(const std::string& path, bool keep_old);

}  // namespace libprof::inline v1
