#include "libprof/profiler/live_profile.hpp"

#include <algorithm>

#include "libprof/base/format.hpp"
#include "libprof/sampling/record_bytes.hpp"

namespace libprof::inline v1 {
namespace {

std::vector<RecordedEvent> shown_events(const Sampler& sampler, bool wall_clock) {
  std::vector<RecordedEvent> events = sampler.events();
  if (!wall_clock) return events;
  events.resize(1);
  events[0].name = "wall-clock";
  return events;
}

ProfileOptions detailed_by_default(ProfileOptions options) {
  options.detailed = options.detailed.value_or(true);
  return options;
}

}  // namespace

LiveProfile::LiveProfile(const Sampler& sampler, const Target& target,
                         const ProfilerOptions& options)
    : decoder_(sampler.decoder()),
      memory_limit_(options.memory_limit),
      builder_(shown_events(sampler, options.wall_clock), detailed_by_default(options.profile)),
      wall_clock_(options.wall_clock) {
  const Attr& attr = sampler.events()[0].attr;
  follows_threads_ = attr->inherit || target.system_wide();
  follows_children_ =
      target.system_wide() || (attr->inherit && !attr.flag(Attr::Flag::inherit_thread));
  // A command's thread makes itself known, since it is running at its `exec`.
  if (wall_clock_ && target.kind() != Target::Kind::command)
    first_threads_ = Places{target}.threads();

  inside_.divert([this](const ResolvedSample& sample) {
    const bool of_context_switch = waits_ && sample.event_index == 1;
    if (waits_) waits_->note(sample, of_context_switch);
    if (!of_context_switch) sum(sample);
  });
}

void LiveProfile::attempt(const std::function<void()>& work) noexcept {
  try {
    if (failure_) return;
    // Not in the constructor: new frames start the threads that name them, and threads that the
    // caller starts inherit its events.
    if (wall_clock_ && !waits_) {
      waits_.emplace(inside_.replay(), off_cpu_, [this](const auto& sample) { sum(sample); });
      for (const Place& thread : first_threads_) waits_->add_thread(thread.pid, thread.tid);
    }
    work();
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
}

void LiveProfile::sum(const ResolvedSample& sample) {
  inside_.add(sample, labels_.at(sample.tid, sample.fields->time().value_or(0)));
}

void LiveProfile::add(const Record& record) {
  if (const auto fork = record.fork(); fork && !fork->synthesized) {
    // The end of a task that is not followed is never told, so it would be kept for ever.
    if (!(fork->pid == fork->parent_pid ? follows_threads_ : follows_children_)) return;
    if (waits_) waits_->add_thread(fork->pid, fork->tid);
  }
  if (const auto comm = record.comm(); waits_ && comm && comm->exec)
    waits_->add_thread(comm->pid, comm->tid);
  if (waits_ && record.type() != RecordType::sample) waits_->note(record);
  builder_.add(record);
}

void LiveProfile::add(const Batch& batch) noexcept {
  attempt([&] {
    labels_.add(batch.labels);
    for_each_record(decoder_, batch.records, [this](const Record& record) { add(record); });
    labels_.forget_before(batch.settled);
    stay_within_limit();
  });
}

void LiveProfile::set_enabled(bool enabled, uint64_t time) noexcept {
  attempt([&] {
    if (waits_) enabled ? waits_->resume(time) : waits_->pause(time);
  });
}

void LiveProfile::stay_within_limit() {
  Accumulator& sums = inside_.sums();
  if (sums.byte_count() <= shrink_at_) return;
  worst_fate_ = std::max(worst_fate_, sums.shrink(memory_limit_ / 2));
  // A sum for each function is kept whatever the limit.
  shrink_at_ = std::max(memory_limit_, 2 * sums.byte_count());
}

Profile LiveProfile::snapshot(uint64_t time, Warnings warnings, double share_to_keep) {
  attempt([&] {
    if (waits_) waits_->settle(time);
    inside_.sums().fold();
    stay_within_limit();
  });
  if (failure_) std::rethrow_exception(failure_);
  if (worst_fate_ != Accumulator::Fate::whole)
    warnings.add(
        Warning::Kind::limit_reached,
        str_format("to stay within {} KiB, the lightest stacks have lost their threads and "
                   "times{}; take the "
                   "profile more often, or raise the limit (`ProfilerOptions::memory_limit`)",
                   memory_limit_ >> 10,
                   worst_fate_ == Accumulator::Fate::without_callers ? ", and their callers" : ""));
  if (waits_ && decoder_.event_count() > 1 && waits_->share_without_stack() >= 0.01)
    warnings.add(Warning::Kind::cut_stacks,
                 str_format("{:.0f}% of the waiting has no stack, as it began before sampling did "
                            "or its sample was "
                            "lost; to see every wait, profile the program from its start",
                            100 * waits_->share_without_stack()));
  inside_.set_warnings(std::move(warnings));
  Profile profile = builder_.snapshot();
  if (share_to_keep < 1) attempt([&] { inside_.decay(share_to_keep); });
  if (share_to_keep == 0) worst_fate_ = Accumulator::Fate::whole;
  return profile;
}

}  // namespace libprof::inline v1
