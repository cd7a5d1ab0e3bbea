#pragma once

// How much of a target's CPU time its samples account for, and what to tell the user of the rest.

#include "libprof/sampling/cpu_time_meter.hpp"
#include "libprof/sampling/ring_set.hpp"

namespace libprof::inline v1 {

struct CoverageEvidence {
  CpuTime cpu;
  /// What the first event's samples stand for, the lost ones too.
  std::chrono::nanoseconds sampled{};
  /// The most that can lie after the tasks' last samples: a period for each, on each CPU.
  std::chrono::nanoseconds remainders{};
  bool leaves_kernel_out = false;
  /// Whether the kernel's time then shows as missing samples. Only a clock's does: other events
  /// adapt their period, and so reach their frequency whatever they leave out.
  bool is_clock = false;
  /// False if samples may be missing for reasons of the reader's, or if user space is left out.
  bool is_complete = true;
};

/// What became of the time that has no samples.
struct CoverageVerdict {
  /// The best estimate, and how much of that is beyond doubt.
  std::chrono::nanoseconds kernel{};
  std::chrono::nanoseconds proven_kernel{};
  /// In tasks that were too short for a sample, or were missed.
  std::chrono::nanoseconds escaped{};
  std::chrono::nanoseconds unexplained{};
};
CoverageVerdict judge_coverage(const CoverageEvidence& evidence);

/// What a sampler has taken from its rings, visited or not.
struct TakenRecords {
  /// Those of the first event.
  uint64_t samples = 0;
  /// The samples that were lost to a full ring, and whose periods were added to other samples.
  uint64_t redistributed = 0;
  uint64_t forks = 0;
  /// Whether the rings were emptied after the CPU time was read.
  bool is_current = false;
};

/// Fills in the times and the warnings of a summary that has its counts.
void explain_coverage(SamplingSummary& summary, const SamplingEvents& events, const RingSet& rings,
                      const TakenRecords& taken, const std::optional<CpuTime>& cpu);

}  // namespace libprof::inline v1
