#pragma once

#include <chrono>
#include <cstdint>

namespace libprof::inline v1 {

/// CLOCK_MONOTONIC in nanoseconds.
inline uint64_t monotonic_now() {
  return std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

}  // namespace libprof::inline v1
