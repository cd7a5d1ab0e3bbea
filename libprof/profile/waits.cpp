#include "libprof/profile/waits.hpp"

#include <algorithm>

#include "libprof/profile/profile_data.hpp"
#include "libprof/replay/machine.hpp"

namespace libprof::inline v1 {
namespace {

// A long wait becomes several samples, so that a timeline shows it along its length. With many
// threads they are fewer, or a pool that does nothing would cost more than one that works.
constexpr uint64_t wait_piece = 1'000'000;
constexpr uint64_t most_wait_pieces = 1000;
constexpr uint64_t wait_pieces_of_all_threads = 50'000;

constexpr Symbol wait_symbols[] = {{OffCpuBinary::blocked, 1, "[blocked]", "[blocked]"},
                                   {OffCpuBinary::preempted, 1, "[preempted]", "[preempted]"}};

Attr attr_of_waits() {
  Attr attr;
  attr->sample_type = PERF_SAMPLE_TIME;
  return attr;
}

}  // namespace

OffCpuBinary::OffCpuBinary() : Binary(Kind::elf, std::string{ProfileData::off_cpu}) {}

const Symbol* OffCpuBinary::symbol_at(uint64_t position, uint64_t /*time*/) {
  return position < std::size(wait_symbols) ? &wait_symbols[position] : nullptr;
}

WaitTracker::WaitTracker(Replay& replay, OffCpuBinary& binary, Emit emit)
    : replay_(replay), emit_(std::move(emit)), decoder_(attr_of_waits()) {
  for (const uint64_t kind : {OffCpuBinary::blocked, OffCpuBinary::preempted})
    frames_[kind] = &ReplayedMachine::of(replay).frame_in(binary, kind);
}

void WaitTracker::resume(uint64_t time) {
  active_ = true;
  for (auto& [tid, thread] : threads_) thread = {thread.pid, Activity::silent, time};
}

void WaitTracker::pause(uint64_t time) {
  settle(time);
  active_ = false;
}

void WaitTracker::settle(uint64_t time) {
  for (auto& [tid, thread] : threads_) emit_wait(tid, thread, time);
}

double WaitTracker::share_without_stack() const {
  return emitted_ ? static_cast<double>(emitted_without_stack_) / static_cast<double>(emitted_) : 0;
}

WaitTracker::Thread& WaitTracker::seen_running(int32_t pid, int32_t tid, uint64_t time) {
  Thread& thread = threads_[tid];
  thread.pid = pid;
  if (thread.activity == Activity::blocked || thread.activity == Activity::preempted) {
    emit_wait(tid, thread, time);
    thread.stack.resize(1);
  }
  thread.activity = Activity::running;
  return thread;
}

void WaitTracker::note(const Record& record) {
  const uint64_t time = record.time().value_or(0);
  if (const auto exit = record.exit()) threads_.erase(exit->tid);
  const auto change = record.context_switch();
  const SampleId id = change ? record.sample_id() : SampleId{};
  if (!id.tid) return;

  if (const auto known = threads_.find(*id.tid);
      !change->out && known != threads_.end() && known->second.activity == Activity::silent)
    known->second.activity = Activity::blocked;
  Thread& thread = seen_running(*id.pid, *id.tid, time);
  if (!change->out) return;
  thread.activity = change->preempted ? Activity::preempted : Activity::blocked;
  thread.since = time;
}

void WaitTracker::note(const ResolvedSample& sample, bool of_context_switch) {
  // A thread is still sampled after its EXIT record, and must not come back.
  if (!threads_.contains(sample.tid)) return;
  Thread& thread = seen_running(sample.pid, sample.tid, sample.fields->time().value_or(0));
  thread.stack.resize(1);
  if (of_context_switch)
    thread.stack.insert(thread.stack.end(), sample.stack.begin(), sample.stack.end());
}

void WaitTracker::emit_wait(int32_t tid, Thread& thread, uint64_t until) {
  if (!active_ || thread.activity == Activity::running || until <= thread.since) return;
  emitted_ += until - thread.since;
  if (thread.stack.size() == 1) emitted_without_stack_ += until - thread.since;
  const bool preempted = thread.activity == Activity::preempted;
  thread.stack[0] = {0, frames_[preempted ? OffCpuBinary::preempted : OffCpuBinary::blocked]};
  ResolvedSample sample{.pid = thread.pid,
                        .tid = tid,
                        .comm = replay_.comm(thread.pid, tid),
                        .ip = thread.stack[0],
                        .stack = thread.stack};
  const uint64_t pieces = std::min({(until - thread.since) / wait_piece, most_wait_pieces,
                                    wait_pieces_of_all_threads / threads_.size()});
  for (uint64_t left = std::max<uint64_t>(pieces, 1); left > 0; left--) {
    record_.clear();
    RecordBuilder{record_, RecordType::sample, PERF_RECORD_MISC_USER}.put(thread.since).finish();
    const Record record = decoder_.decode(record_);
    const std::optional<Sample> fields = record.sample();
    sample.record = &record;
    sample.fields = &*fields;
    sample.period = (until - thread.since) / left;
    thread.since += sample.period;
    emit_(sample);
  }
}

}  // namespace libprof::inline v1
