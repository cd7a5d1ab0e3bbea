#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "libprof/base/caller.hpp"
#include "libprof/base/worker.hpp"
#include "libprof/sampling/sampling_plan.hpp"

namespace libprof::inline v1 {

struct OpenedEvent {
  Descriptor fd;
  int cpu = -1;
  uint64_t id = 0;
  /// The worker in whose table `fd` is. Null for the sampler's own table.
  const Worker* keeper = nullptr;
};

/// Calls `action` with each event and its descriptor, on the thread that has that descriptor. The
/// numbers of the rings' descriptors and of `SamplingEvents::epoll` are valid there too. Throws if
/// the host has closed one.
void for_each_descriptor(std::span<const OpenedEvent> events,
                         const std::function<void(const OpenedEvent&, int fd)>& action);

/// A plan, opened on every thread and CPU of a target. Nothing is enabled yet.
///
/// That may take more descriptors than a table can spare, or hold. Those of the later threads are
/// then in the private tables of keepers. The first event on each CPU, which gets the ring, is not.
class SamplingEvents {
 public:
  SamplingEvents(const EventList& events, const Target& target, const SamplerOptions& options);

  SamplingEvents(const SamplingEvents&) = delete;
  SamplingEvents& operator=(const SamplingEvents&) = delete;
  /// Disables the events, which would live on in a forked child's copies of their descriptors.
  ~SamplingEvents();

  Opener& opener() { return opener_; }
  const Opener& opener() const { return opener_; }
  /// With the attrs as they were opened.
  const SamplingPlan& plan() const { return plan_; }
  const std::vector<OpenedEvent>& opened(size_t event) const { return opened_.at(event); }
  const std::vector<OpenedEvent>& trackers() const { return trackers_; }
  /// Of the plan's reserve, if it has one.
  const std::vector<OpenedEvent>& reserves() const { return reserves_; }
  /// For waiting on the events, in whichever table they are.
  const Descriptor& epoll() const { return epoll_; }
  /// As the stream's readers see them.
  std::vector<RecordedEvent> describe() const;
  /// Whether threads were still coming and going when the events were opened for the last time.
  bool unsettled() const { return unsettled_; }

  void enable_trackers() const;
  /// Of a group's leader, and so of the group.
  void set_enabled(size_t leader, bool enabled) const;

  /// PERF_FORMAT_LOST, summed; 0 before Linux 6.0.
  uint64_t lost_samples(size_t event) const;
  uint64_t lost_side_band() const;
  /// Nothing before Linux 6.0.
  std::optional<uint64_t> lost_on_cpu(size_t event, int cpu) const;
  /// How long the target's tasks have run on the target's CPUs, in nanoseconds.
  uint64_t time_running() const;

  /// In nanoseconds. `wanted` is a lower bound if the group was stopped for a while.
  struct CounterTime {
    uint64_t had = 0;
    uint64_t wanted = 0;
  };
  /// For how long a group of hardware events has had its counters.
  CounterTime counter_time(size_t leader) const;

 private:
  void attach();
  bool open_all();
  bool open_places(std::span<const Place> sampled, std::span<const Place> tracked);
  void open_on_keeper(size_t count, std::span<const int> shared, const std::function<void()>& open);
  bool open_group(size_t leader, const Place& place);
  bool open_at(OpenRequest& request, const Place& place, int group_fd,
               std::vector<OpenedEvent>& into);
  void stop_inheriting_if_refused(size_t leader, const Place& place);
  std::vector<Place> tracker_places(bool per_cpu) const;

  Opener opener_;
  SamplingPlan plan_;
  Descriptor epoll_;
  std::deque<Worker> keepers_;
  std::vector<std::vector<OpenedEvent>> opened_;
  std::vector<OpenedEvent> trackers_;
  std::vector<OpenedEvent> reserves_;
  bool unsettled_ = false;
  ForkDetector fork_;
};

}  // namespace libprof::inline v1
