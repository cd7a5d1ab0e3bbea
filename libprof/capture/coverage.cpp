#include "libprof/capture/coverage.hpp"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <set>

#include "libprof/base/files.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v0 {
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
           static_cast<double>(summary.samples + summary.lost());
  };
  if (const uint64_t count = summary.lost_to_full_ring; count && !events.plan().overwrite)
    summary.warnings.push_back(
        str_format("{} records ({:.1f}%) were lost because a ring of {} KiB was full; {}, or "
                   "sample less often",
                   count, percent(count), rings.ring_size() >> 10,
                   rings.shrunk() ? "allow a larger one with `ulimit -l`" : "make it larger (-m)"));
  else if (count)
    summary.warnings.push_back(
        str_format("{} records were lost while the rings were being copied, or were full", count));
  if (const uint64_t count = summary.lost() ? events.lost_side_band() : 0)
    summary.warnings.push_back(str_format(
        "{} of the lost records were about threads and mappings, so some samples may lack names",
        count));
  if (const uint64_t count = summary.dropped_by_kernel)
    summary.warnings.push_back(str_format(
        "the kernel dropped {} samples ({:.1f}%) although the ring had room; sample less often",
        count, percent(count)));
  if (summary.throttled)
    summary.warnings.push_back(str_format(
        "the kernel paused sampling {} times because it interrupted too much; sample less often, "
        "or raise kernel.perf_event_max_sample_rate",
        summary.throttled));
}

void explain_gap(SamplingSummary& summary, const SamplingEvents& events, double sample_time) {
  const nanoseconds expected =
      *summary.cpu_time - summary.unseen_kernel_time.value_or(nanoseconds{});
  const nanoseconds explained =
      *summary.sampled_time + scaled(nanoseconds{summary.lost()}, sample_time);
  if (expected - explained < noticeable || explained > scaled(expected, 0.6) || summary.throttled)
    return;
  const bool attached = events.opener().target().kind() != Target::Kind::command;
  summary.warnings.push_back(str_format(
      "the samples cover {:.0f} ms of the {:.0f} ms of CPU time that was used{}: a thread that "
      "runs for less than the {:.3g} ms between samples gets none{}; sample more often (-F), or "
      "whole CPUs (-a)",
      milliseconds_in(*summary.sampled_time), milliseconds_in(expected),
      summary.unseen_kernel_time ? " outside the kernel" : "", sample_time / 1e6,
      attached ? ", and one that started while attaching may have been missed" : ""));
}

}  // namespace

CpuTimeMeter::CpuTimeMeter(const SamplingEvents& events) : events_(events) {
  const Target& target = events.opener().target();
  const bool threads = target.kind() == Target::Kind::threads;
  for (const int id : target.ids()) {
    tasks_.push_back({id, threads});
    by_own_threads_ |=
        !threads && id == getpid() && events.plan().events[0].request.attr->exclude_kernel;
  }
}

void CpuTimeMeter::list_own_threads() const {
  std::set<int> known;
  for (const Task& task : tasks_)
    if (task.is_thread) known.insert(task.id);
  const Places places{Target::this_process()};
  for (const Place& thread : places.threads())
    if (!known.contains(thread.tid)) tasks_.push_back({thread.tid, true});
}

std::optional<CpuTimeMeter::Usage> CpuTimeMeter::usage_of(const Task& task) const {
  const int id = task.id;
  const Target& target = events_.opener().target();
  const std::optional<std::string> stat = read_file(
      task.is_thread ? str_format("/proc/{0}/task/{0}/stat", id) : str_format("/proc/{}/stat", id));
  if (!stat) return std::nullopt;
  // The name before the fields may hold anything.
  const auto fields = split(std::string_view{*stat}.substr(stat->rfind(')') + 1), ' ');
  if (fields.size() < 15) return std::nullopt;
  const auto time = [&fields](size_t index) {
    return parse_integer<uint64_t>(fields[index]).value_or(0) *
           (1'000'000'000 / sysconf(_SC_CLK_TCK));
  };
  const bool children = target.inherit() == Inherit::all && !(by_own_threads_ && task.is_thread);
  const bool itself = task.is_thread || !by_own_threads_ || id != getpid();
  Usage usage{.user = (itself ? time(11) : 0) + (children ? time(13) : 0),
              .system = (itself ? time(12) : 0) + (children ? time(14) : 0)};

  // This process's clock would include libprof's own threads.
  const bool whole_process = target.kind() == Target::Kind::processes && !task.is_thread &&
                             id != getpid() && target.inherit() != Inherit::none &&
                             target.cpu_list().empty();
  clockid_t clock{};
  if (timespec now{};
      whole_process && clock_getcpuclockid(id, &clock) == 0 && clock_gettime(clock, &now) == 0)
    usage.clock = now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
  return usage;
}

void CpuTimeMeter::update() const {
  const auto began = std::chrono::steady_clock::now();
  if (began < due_) return;
  measure();
  // However many threads there are, asking takes at most 0.5% of the time.
  if (by_own_threads_) due_ = began + 200 * (std::chrono::steady_clock::now() - began);
}

void CpuTimeMeter::measure() const {
  if (by_own_threads_) list_own_threads();
  const auto advance = [this](uint64_t& total, uint64_t& last, uint64_t now) {
    if (running_ && now > last) total += now - last;
    last = std::max(last, now);
  };
  std::erase_if(tasks_, [&](Task& task) {
    const std::optional<Usage> now = usage_of(task);
    if (!now) return true;
    advance(used_.clock, task.last.clock, now->clock);
    advance(used_.user, task.last.user, now->user);
    advance(used_.system, task.last.system, now->system);
    return false;
  });
}

void CpuTimeMeter::start() {
  if (running_) return;
  measure();
  observed_at_start_ = events_.time_running();
  running_ = true;
}

void CpuTimeMeter::stop() {
  if (!running_) return;
  measure();
  observed_ += events_.time_running() - observed_at_start_;
  running_ = false;
}

std::optional<nanoseconds> CpuTimeMeter::cpu_time() const {
  if (events_.opener().target().system_wide()) return std::nullopt;
  measure();
  const uint64_t observed =
      observed_ + (running_ ? events_.time_running() - observed_at_start_ : 0);
  return nanoseconds{std::max(observed, used_.clock)};
}

std::optional<double> CpuTimeMeter::kernel_share() const {
  if (used_.user + used_.system == 0) return std::nullopt;
  return static_cast<double>(used_.system) / static_cast<double>(used_.user + used_.system);
}

void explain_coverage(SamplingSummary& summary, const SamplingEvents& events, const RingSet& rings,
                      uint64_t primary_samples, std::optional<double> kernel_share) {
  summary.warnings = events.opener().notes();
  if (events.unsettled())
    summary.warnings.emplace_back(
        "threads kept starting while libprof attached, and some may have been missed; sample whole "
        "CPUs (-a), or start the program under libprof");
  explain_loss(summary, events, rings);

  const OpenRequest& first = events.plan().events[0].request;
  const std::optional<double> sample_time = time_per_sample(first.attr);
  if (!sample_time) return;
  summary.sampled_time = scaled(nanoseconds{primary_samples}, *sample_time);
  if (!summary.cpu_time) return;
  if (first.attr->exclude_kernel && kernel_share) {
    summary.unseen_kernel_time = scaled(*summary.cpu_time, *kernel_share);
    // The share comes from a few scheduler ticks, but what a clock has sampled was in user space.
    // Other events adapt their period, and so reach their frequency whatever they leave out.
    if (first.attr->type == PERF_TYPE_SOFTWARE && first.attr->config <= PERF_COUNT_SW_TASK_CLOCK)
      summary.unseen_kernel_time = std::clamp(*summary.cpu_time - *summary.sampled_time,
                                              nanoseconds{}, *summary.unseen_kernel_time);
    const double unseen = milliseconds_in(*summary.unseen_kernel_time);
    const double all = milliseconds_in(*summary.cpu_time);
    if (first.fell_back_to_user && unseen >= 0.05 * all && summary.unseen_kernel_time >= noticeable)
      summary.warnings.push_back(str_format(
          "{:.0f}% of the CPU time ({:.0f} ms) was spent in the kernel, and has no samples",
          100 * unseen / all, unseen));
  }
  if (!first.attr->exclude_user && !events.plan().overwrite)
    explain_gap(summary, events, *sample_time);
}

}  // namespace libprof::inline v0
