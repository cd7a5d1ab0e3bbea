#pragma once

// How much of a target's CPU time its samples account for, and what to tell the user of the rest.

#include "libprof/capture/ring_set.hpp"

namespace libprof::inline v0 {

/// The CPU time that a target uses while it is sampled. The events must outlive it.
class CpuTimeMeter {
 public:
  explicit CpuTimeMeter(const SamplingEvents& events);

  void start();
  void stop();
  /// Asks the system about the target's tasks. It forgets them once they have ended, so call this
  /// now and then.
  void update() const;

  /// Nothing for CPUs and cgroups.
  std::optional<std::chrono::nanoseconds> cpu_time() const;
  /// From 0 to 1; nothing if too little has run to tell.
  std::optional<double> kernel_share() const;

 private:
  /// In nanoseconds. `clock` includes the threads that attaching missed.
  struct Usage {
    uint64_t clock = 0;
    uint64_t user = 0;
    uint64_t system = 0;
  };
  struct Task {
    int id;
    bool is_thread = false;
    Usage last;
  };

  std::optional<Usage> usage_of(const Task& task) const;
  void list_own_threads() const;
  void measure() const;

  const SamplingEvents& events_;
  /// This process's own sums include libprof's threads, so its other threads are asked one by one.
  bool by_own_threads_ = false;
  mutable std::chrono::steady_clock::time_point due_;
  bool running_ = false;
  uint64_t observed_ = 0;
  uint64_t observed_at_start_ = 0;
  mutable std::vector<Task> tasks_;
  mutable Usage used_;
};

/// Fills in the times and the warnings of a summary that has its counts. `primary_samples` are
/// those of the first event.
void explain_coverage(SamplingSummary& summary, const SamplingEvents& events, const RingSet& rings,
                      uint64_t primary_samples, std::optional<double> kernel_share);

}  // namespace libprof::inline v0
