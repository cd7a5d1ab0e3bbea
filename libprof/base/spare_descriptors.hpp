#pragma once

#include <functional>

namespace libprof::inline v1 {

/// Runs `attempt`, which returns false with errno set if it fails. If the process was out of
/// descriptors, runs it again on a thread that has an empty table of its own, and waits for that.
/// So `attempt` may neither use a descriptor that is already open nor keep one that it opens.
bool with_spare_descriptors(const std::function<bool()>& attempt);

}  // namespace libprof::inline v1
