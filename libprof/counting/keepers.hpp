#pragma once

#include <functional>

#include "libprof/base/worker.hpp"

namespace libprof::inline v1 {

/// Calls `open` on a keeper that has room for `count` more descriptors, and returns that keeper. A
/// keeper is a worker thread with a private descriptor table. All the counters of a process share
/// the keepers once libprof's part of the host's table is used up. Where private tables are
/// refused, this returns null and does not call `open`.
std::shared_ptr<const Worker> open_on_keeper(size_t count, const std::function<void()>& open);

}  // namespace libprof::inline v1
