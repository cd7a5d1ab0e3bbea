#pragma once

#include <functional>

#include "libprof/base/worker.hpp"

namespace libprof::inline v1 {

/// Calls `open` on a keeper that has room for `count` more descriptors, and returns that keeper.
/// Keepers are workers with private tables, which all the counters of a process share once their
/// part of the host's table is used up. Null, without a call, where private tables are refused.
std::shared_ptr<const Worker> open_on_keeper(size_t count, const std::function<void()>& open);

}  // namespace libprof::inline v1
