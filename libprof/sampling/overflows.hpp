#pragma once

// A sample with a stack dump takes up to 64 KiB of its ring, which then lasts for some tens of
// milliseconds. Among hundreds of busy threads, a reader that may not raise its priority waits ten
// times as long for a CPU. It cannot lower the rate in time, since it is not running, and
// PERF_EVENT_IOC_PERIOD does not reach the copies that threads have inherited anyway.
//
// So the lower rate runs from the start: a reserve clock, whose samples go to another ring and are
// usually dropped. Where the first ring was full, they are kept. The kernel counts the samples that
// found no room, and their periods are shared out, so that the total stays true.

#include "libprof/sampling/gap_filler.hpp"
#include "libprof/sampling/ring_set.hpp"

namespace libprof::inline v1 {

/// Fills the gaps that full rings leave in a sampler's stream, if its plan `fills_gaps`.
class Overflows {
 public:
  /// The three must outlive it.
  Overflows(const SamplingEvents& events, RingSet& rings, MergeQueue& queue);

  /// For each record that leaves a ring. True if it is dealt with, and stays out of the queue.
  bool intercept(const RingSet::Ring& ring, const Record& record);
  /// Returns the time up to which records may leave the queue. A gap's size comes in a LOST record,
  /// which the kernel writes only ahead of the next sample. If that record is overdue, or with
  /// `at_once`, the loss is read from the events instead.
  uint64_t close_gaps(bool at_once);
  /// A record that leaves the queue, with the period that it is to have. It lasts until the next
  /// call.
  Record reweigh(const Record& record, const Decoder& decoder);

  /// One of GapFiller's counts, summed over the CPUs of one event or of all.
  uint64_t sum(uint64_t (GapFiller::*count)() const, std::optional<size_t> event = {}) const;

 private:
  struct OnCpu {
    GapFiller filler;
    size_t event;
    /// By the LOST records.
    uint64_t lost = 0;
  };

  const SamplingEvents& events_;
  RingSet& rings_;
  MergeQueue& queue_;
  std::map<int, OnCpu> cpus_;
  NewPeriods periods_;
  ByteBuffer reweighed_;
};

}  // namespace libprof::inline v1
