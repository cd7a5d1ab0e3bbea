#include "libprof/replay/stages/close_waits.hpp"

#include <algorithm>

#include "libprof/base/format.hpp"

namespace libprof::inline v1 {
namespace {

// A long wait becomes several samples, so that a timeline shows it along its length. With many
// threads they are fewer, or a pool that does nothing would cost more than one that works.
constexpr uint64_t wait_piece = 1'000'000;
constexpr uint64_t most_wait_pieces = 1000;
constexpr uint64_t wait_pieces_of_all_threads = 50'000;

}  // namespace

void WaitStage::resume(uint64_t time) {
  active_ = true;
  waits_.clear();
  for (const TrackedThread* thread : machine_.tasks().live_threads())
    if (thread->observed) waits_[thread->tid] = {thread->pid, State::unknown, time};
}

void WaitStage::pause(uint64_t time) {
  settle(time);
  active_ = false;
}

void WaitStage::settle(uint64_t time) {
  for (auto& [tid, wait] : waits_) emit(machine_.tasks().find(wait.pid, tid), wait, time);
}

/// For a thread that is seen running.
WaitStage::Wait& WaitStage::close(TrackedThread& thread, uint64_t time) {
  thread.observed = true;
  Wait& wait = waits_[thread.tid];
  wait.pid = thread.pid;
  if (wait.state == State::blocked || wait.state == State::preempted) {
    emit(thread, wait, time);
    wait.stack.resize(1);
  }
  wait.state = State::running;
  return wait;
}

void WaitStage::on_record(const Record& record) {
  if (const auto exit = record.exit()) waits_.erase(exit->tid);
  const auto change = record.context_switch();
  const SampleId id = change ? record.sample_id() : SampleId{};
  TrackedThread* thread = id.tid ? &machine_.tasks().find(*id.pid, *id.tid) : nullptr;
  if (thread && thread->alive()) {
    if (State& state = waits_[thread->tid].state; !change->out && state == State::unknown)
      state = State::blocked;
    Wait& wait = close(*thread, id.time.value_or(0));
    if (change->out) {
      wait.state = change->preempted ? State::preempted : State::blocked;
      wait.since = id.time.value_or(0);
    }
  }
  next().on_record(record);
}

void WaitStage::on_sample(StagedSample& sample) {
  const bool at_switch = sample.event_index == switch_event_;
  // A thread is still sampled after its EXIT record.
  if (sample.thread->alive()) {
    Wait& wait = close(*sample.thread, sample.time.value_or(0));
    wait.stack.resize(1);
    if (at_switch) wait.stack.insert(wait.stack.end(), sample.stack.begin(), sample.stack.end());
  }
  if (!at_switch) next().on_sample(sample);
}

void WaitStage::emit(const TrackedThread& thread, Wait& wait, uint64_t until) {
  if (!active_ || wait.state == State::running || until <= wait.since) return;
  waited_ += until - wait.since;
  if (wait.stack.size() == 1) waited_without_stack_ += until - wait.since;
  wait.stack[0] = {
      0, &machine_.frames().named(binary_name,
                                  wait.state == State::preempted ? "[preempted]" : "[blocked]")};
  const Record no_record;
  const Sample no_fields;
  StagedSample sample{{.record = &no_record,
                       .fields = &no_fields,
                       .pid = thread.pid,
                       .tid = thread.tid,
                       .comm = thread.comm,
                       .ip = wait.stack[0],
                       .stack = wait.stack}};
  const uint64_t pieces = std::min({(until - wait.since) / wait_piece, most_wait_pieces,
                                    wait_pieces_of_all_threads / waits_.size()});
  for (uint64_t left = std::max<uint64_t>(pieces, 1); left > 0; left--) {
    sample.time = wait.since;
    sample.period = (until - wait.since) / left;
    wait.since += sample.period;
    next().on_sample(sample);
  }
}

void WaitStage::add_warnings(Warnings& warnings) const {
  if (!switch_event_ || waited_ == 0 || waited_without_stack_ < waited_ / 100) return;
  warnings.add(
      Warning::Kind::cut_stacks,
      str_format("{:.0f}% of the waiting has no stack, as it began before sampling did or its "
                 "sample was lost; to see every wait, profile the program from its start",
                 100 * static_cast<double>(waited_without_stack_) / static_cast<double>(waited_)),
      waited_without_stack_, waited_);
}

}  // namespace libprof::inline v1
