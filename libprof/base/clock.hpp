#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace libprof::inline v1 {

/// CLOCK_MONOTONIC in nanoseconds.
inline uint64_t monotonic_now() {
  return std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

/// The same as of the kernel's last tick, which is 1 to 10 ms. It is several times quicker.
inline uint64_t coarse_now() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

}  // namespace libprof::inline v1
