#include "libprof/sampling/coverage.hpp"

#include <algorithm>
#include <cmath>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/event/generic.hpp"

namespace libprof::inline v1 {
namespace {

using std::chrono::nanoseconds;

/// Less CPU time than this is too little to warn of.
constexpr std::chrono::milliseconds noticeable{20};

double milliseconds_in(nanoseconds time) { return static_cast<double>(time.count()) / 1e6; }

nanoseconds scaled(nanoseconds time, double factor) {
  return nanoseconds{static_cast<int64_t>(static_cast<double>(time.count()) * factor)};
}

void explain_loss(SamplingSummary& summary, const SamplingEvents& events, const RingSet& rings) {
  const auto percent = [&](uint64_t count) {
    return 100.0 * static_cast<double>(count) /
           static_cast<double>(summary.samples + summary.thinned + summary.lost());
  };
  if (const uint64_t count = summary.thinned; count && percent(count) >= 1)
    summary.warnings.add(
        Warning::Kind::throttled,
        str_format("libprof got too little of the CPU, so {:.0f}% of the time was sampled at only "
                   "{:.0f} Hz. Those samples weigh more, so totals and shares hold; for the full "
                   "rate, run with CAP_SYS_NICE or raise `ulimit -l`",
                   percent(count), 1e9 / *time_per_sample(events.plan().reserve->attr)),
        count, summary.samples + summary.thinned + summary.lost());
  if (const uint64_t count = summary.lost_to_full_ring; count && !events.plan().overwrite)
    summary.warnings.add(
        Warning::Kind::lost_records,
        str_format("{} records ({:.1f}%) were lost because a ring of {} KiB was full{}; {}, or "
                   "sample less often",
                   count, percent(count), rings.ring_size() >> 10,
                   events.plan().fills_gaps ? ", and the samples before them got their weight" : "",
                   rings.shrunk() ? "allow a larger one with `ulimit -l`"
                                  : "make it larger (`SamplerOptions::ring_size`)"),
        count, summary.samples + summary.lost());
  else if (count)
    summary.warnings.add(
        Warning::Kind::lost_records,
        str_format("{} records were lost while the rings were being copied, or were full", count),
        count, summary.samples + summary.lost());
  if (const uint64_t count = summary.lost() ? events.lost_side_band() : 0)
    summary.warnings.add(Warning::Kind::lost_records,
                         str_format("{} of the lost records were about threads and mappings, so "
                                    "some samples may lack names",
                                    count),
                         count, summary.lost());
  if (const uint64_t count = summary.dropped_by_kernel)
    summary.warnings.add(
        Warning::Kind::lost_records,
        str_format(
            "the kernel dropped {} samples ({:.1f}%) although the ring had room; sample less often",
            count, percent(count)),
        count, summary.samples + summary.lost());
  if (summary.throttled)
    summary.warnings.add(Warning::Kind::throttled,
                         str_format("the kernel paused sampling {} times because it interrupted "
                                    "too much; sample less often, "
                                    "or raise kernel.perf_event_max_sample_rate",
                                    summary.throttled),
                         summary.throttled);
}

void explain_hardware(SamplingSummary& summary, const SamplingEvents& events) {
  for (size_t index = 0; index < events.plan().events.size(); index++) {
    const PlannedEvent& event = events.plan().events[index];
    const OpenRequest& request = event.request;
    if (!request.pmu->is_core() || request.attr->sample_period == 0) continue;
    if (request.best_precision && !request.attr->precise_ip &&
        (request.attr->sample_type & PERF_SAMPLE_DATA_SRC))
      summary.warnings.add(Warning::Kind::event_changed,
                           str_format("'{}' has no data addresses, since it cannot be precise here",
                                      printable(request.name)));
    const auto [had, wanted] = events.counter_time(event.leader);
    if (nanoseconds{wanted} < noticeable || had >= wanted - wanted / 10) continue;
    summary.warnings.add(
        Warning::Kind::multiplexed,
        str_format("'{}' had a counter for {:.0f}% of the time, and so has that part of its "
                   "samples; sample fewer events at once, or free a counter with 'sudo sysctl "
                   "kernel.nmi_watchdog=0'",
                   printable(request.name),
                   100 * static_cast<double>(had) / static_cast<double>(wanted)),
        had, wanted);
  }
}

/// The kernel divides a task's time by the scheduler's ticks that fell in either mode. On a loaded
/// machine a task may mostly run between them: a tenth of a second has been seen to get two, and so
/// to be half wrong.
nanoseconds error_of_ticks(nanoseconds cpu_time) {
  constexpr double time_per_tick = 25e6;
  return nanoseconds{
      std::llround(std::sqrt(static_cast<double>(cpu_time.count()) * time_per_tick))};
}

void explain_gap(SamplingSummary& summary, const CoverageVerdict& verdict, bool attached,
                 double sample_time) {
  const nanoseconds expected = *summary.cpu_time - verdict.kernel;
  const nanoseconds large = scaled(expected, 0.4);
  std::string cause;
  if (verdict.escaped >= std::max<nanoseconds>(large, noticeable))
    cause = str_format(
        "a thread that runs for less than the {:.3g} ms between samples gets none{}; sample more "
        "often (`SamplerOptions::frequency`), or whole CPUs (`Target::all_cpus`)",
        sample_time / 1e6,
        attached ? ", and one that started while attaching may have been missed" : "");
  else if (verdict.unexplained >= std::max<nanoseconds>(large, 10 * noticeable))
    cause =
        "the event shared the PMU, or its interrupts came late; sample fewer events, or less often";
  else
    return;
  summary.warnings.add(
      Warning::Kind::unsampled_time,
      str_format("the samples cover {:.0f} ms of the {:.0f} ms of CPU time that was used{}: {}",
                 milliseconds_in(*summary.sampled_time), milliseconds_in(expected),
                 summary.unseen_kernel_time ? " outside the kernel" : "", cause),
      (expected - *summary.sampled_time).count(), expected.count());
}

}  // namespace

CoverageVerdict judge_coverage(const CoverageEvidence& evidence) {
  const CpuTime& cpu = evidence.cpu;
  const nanoseconds none{};
  const nanoseconds unsampled = std::max(cpu.total - evidence.sampled, none);
  const nanoseconds escapable = evidence.remainders + cpu.missed;
  nanoseconds error{};
  CoverageVerdict verdict;
  if (evidence.leaves_kernel_out) {
    const nanoseconds by_ticks = scaled(cpu.total, cpu.kernel_share);
    const nanoseconds room = evidence.is_clock ? unsampled : cpu.total;
    nanoseconds by_samples{};
    if (evidence.is_clock && evidence.is_complete)
      by_samples = std::max(unsampled - cpu.stolen - escapable, none);
    // A machine can stall without reporting steal time. So missing samples prove more kernel time
    // than the ticks show only if they make up most of the CPU time.
    if (by_samples < (cpu.total - cpu.stolen) / 2) by_samples = std::min(by_samples, by_ticks);
    error = error_of_ticks(cpu.total);
    verdict.kernel = std::max(by_samples, std::min(by_ticks, room));
    verdict.proven_kernel = std::max(by_samples, std::min(by_ticks - error, room - cpu.stolen));
  }
  if (evidence.is_complete) {
    const nanoseconds rest = std::max(unsampled - cpu.stolen - verdict.kernel, none);
    verdict.escaped = std::min(rest, escapable);
    verdict.unexplained = std::max(rest - error, none);
  }
  return verdict;
}

void explain_coverage(SamplingSummary& summary, const SamplingEvents& events, const RingSet& rings,
                      const TakenRecords& taken, const std::optional<CpuTime>& cpu) {
  summary.warnings = events.opener().notes();
  if (events.unsettled())
    summary.warnings.add(
        Warning::Kind::target_incomplete,
        "threads kept starting while libprof attached, and some may have been missed; sample whole "
        "CPUs (`Target::all_cpus`), or start the program under libprof");
  explain_loss(summary, events, rings);
  explain_hardware(summary, events);
  if (cpu) summary.cpu_time = cpu->total;

  const OpenRequest& first = events.plan().events[0].request;
  const std::optional<double> sample_time = time_per_sample(first.attr, first.name);
  if (!sample_time) return;
  const auto periods = [&](uint64_t count) {
    return nanoseconds{std::llround(std::min(static_cast<double>(count) * *sample_time, 1e18))};
  };
  summary.sampled_time = periods(taken.samples + taken.redistributed);
  if (!cpu) return;

  const Places& places = events.opener().places();
  const size_t timers_per_task = events.trackers()[0].cpu < 0 ? 1 : places.cpus().size();
  const CoverageVerdict verdict = judge_coverage(
      {.cpu = *cpu,
       .sampled = periods(taken.samples + summary.thinned + summary.lost()),
       .remainders = periods((places.threads().size() + taken.forks) * timers_per_task),
       .leaves_kernel_out = first.attr->exclude_kernel != 0,
       .is_clock = is_clock(first.attr),
       .is_complete = taken.is_current && !summary.throttled && !first.attr->exclude_user &&
                      !events.plan().overwrite});
  if (first.attr->exclude_kernel) summary.unseen_kernel_time = verdict.kernel;
  if (first.fell_back_to_user && verdict.proven_kernel >= noticeable &&
      verdict.kernel >= cpu->total / 20)
    summary.warnings.add(
        Warning::Kind::unsampled_time,
        str_format(
            "{:.0f}% of the CPU time ({:.0f} ms) was spent in the kernel, and has no samples",
            100 * milliseconds_in(verdict.kernel) / milliseconds_in(cpu->total),
            milliseconds_in(verdict.kernel)),
        verdict.kernel.count(), cpu->total.count());
  explain_gap(summary, verdict, places.target().kind() != Target::Kind::command, *sample_time);
}

}  // namespace libprof::inline v1
