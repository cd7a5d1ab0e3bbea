#pragma once

#include "libprof/sampling/sampling_events.hpp"
#include "libprof/target/task_times.hpp"

namespace libprof::inline v1 {

struct CpuTime {
  std::chrono::nanoseconds total{};
  /// The part of it in threads that attaching missed.
  std::chrono::nanoseconds missed{};
  /// How much of it a hypervisor may have taken. Events run on through that, but take no samples.
  std::chrono::nanoseconds stolen{};
  /// From 0 to 1, by the scheduler's ticks. 0 if too little has run to tell.
  double kernel_share = 0;
};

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
  std::optional<CpuTime> read() const;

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
  MachineTimes machine_at_first_;
};

}  // namespace libprof::inline v1
