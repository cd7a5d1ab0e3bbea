#include <algorithm>
#include <ctime>

#include <libprof/recording.hpp>
#include <libprof/replay.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/perf_data/description.hpp"
#include "libprof/perf_data/recording_access.hpp"
#include "libprof/replay/shortfalls.hpp"
#include "libprof/replay/stack_builder.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t most_frames = 8192;
constexpr uint64_t most_damaged_records = 10'000;

RecordingOrigin origin_of(std::span<const RecordedEvent> events, const Recording* recording) {
  RecordingOrigin origin{.live = !recording};
  origin.monotonic_clock =
      std::any_of(events.begin(), events.end(), [](const RecordedEvent& event) {
        return event.attr->use_clockid && event.attr->clockid == CLOCK_MONOTONIC;
      });
  if (!recording) return origin;
  if (const int64_t written = nanoseconds_of(RecordingAccess{recording}.written()); written > 0)
    origin.ended_at = written;
  origin.kernel_release = recording->features().kernel_release;
  for (const BuildIdEntry& entry : recording->features().build_ids)
    if (entry.cpu_mode == CpuMode::kernel && entry.path.starts_with("[kernel.kallsyms]"))
      origin.kernel_build_id = entry.build_id;
  return origin;
}

/// Counts in batches, in which the cache misses overlap.
class FrameCounts {
 public:
  void add(const InternedFrame& frame) {
    waiting_[waiting_count_++] = &frame;
    if (waiting_count_ < waiting_.size()) return;
    add_waiting(counts_);
    waiting_count_ = 0;
  }

  /// By frame id.
  std::vector<uint64_t> counts() const {
    std::vector<uint64_t> all = counts_;
    add_waiting(all);
    return all;
  }

 private:
  void add_waiting(std::vector<uint64_t>& counts) const {
    for (const InternedFrame* frame : std::span{waiting_}.first(waiting_count_)) {
      if (frame->id() >= counts.size()) counts.resize(frame->id() * 2 + 1);
      counts[frame->id()]++;
    }
  }

  std::vector<uint64_t> counts_;
  std::array<const InternedFrame*, 256> waiting_{};
  size_t waiting_count_ = 0;
};

}  // namespace

class Replay::State {
 public:
  State(std::span<const RecordedEvent> events, const Recording* recording,
        const ReplayOptions& options)
      : machine(options, origin_of(events, recording),
                recording ? &recording->features() : nullptr),
        stacks_(machine, unwind_machine_of(architecture_of(recording)),
                std::min(options.max_stack.value_or(most_frames), most_frames)),
        recording_(recording),
        cuts_are_wanted_(options.max_stack.has_value()),
        names_are_wanted_(options.detail != ReplayOptions::Detail::addresses) {
    for (size_t index = 0; index < events.size(); index++)
      for (const uint64_t id : events[index].ids) events_by_id_[id] = index;
  }

  const ResolvedSample* first_sample(const Record& record) {
    try {
      if (record.type() == RecordType::sample) [[likely]]
        return resolve(record);
      machine.apply(record);
    } catch (const Error& error) {
      if (error.code() != std::errc::bad_message) throw;
      if (damaged_++ == 0) first_damage_ = error.what();
      if (damaged_ > most_damaged_records)
        fail(std::errc::bad_message,
             "more than {} records are damaged; record again. The first: {}", most_damaged_records,
             first_damage_);
    }
    return nullptr;
  }

  /// The next member of the sampled group that has risen.
  const ResolvedSample* next_sample() {
    while (values_ && next_value_ < values_->size()) {
      const ReadValues::Value value = (*values_)[next_value_++];
      const size_t* event = value.id ? events_by_id_.find(*value.id) : nullptr;
      if (!event && values_->size() > 1) continue;
      // An inherited event counts each thread from zero, under one id.
      const uint64_t owner = (*sample_.record->attr())->inherit ? sample_.tid : 0;
      uint64_t& before = counts_[{value.id.value_or(0), owner}];
      sample_.period = value.count - (value.count >= before ? before : 0);
      before = value.count;
      if (event) sample_.event_index = *event;
      if (sample_.period != 0) return &sample_;
    }
    return nullptr;
  }

  Warnings warnings() const {
    Warnings lines = stack_ends_.warnings();
    if (damaged_)
      lines.add(
          Warning::Kind::damaged_input,
          str_format("{} damaged records were skipped. The first: {}", damaged_, first_damage_),
          damaged_);
    if (names_are_wanted_)
      lines.add_all(unnamed_warnings(machine.frames().frames(), samples_by_frame_.counts()));
    return lines;
  }

  ReplayedMachine machine;

 private:
  const ResolvedSample* resolve(const Record& record) {
    // In place: a copy would have to wait for the decoder's narrow stores.
    new (&fields_) std::optional<Sample>{record.sample()};
    if (!fields_) return nullptr;
    const perf_event_attr& attr = **record.attr();
    const CpuMode mode = record.cpu_mode();
    sample_.record = &record;
    sample_.fields = &*fields_;
    sample_.event_index = *record.event_index();
    sample_.period = fields_->period().value_or(attr.sample_period ? attr.sample_period : 1);
    sample_.pid = fields_->pid().value_or(-1);
    sample_.tid = fields_->tid().value_or(-1);
    const ReplayedThread& thread =
        machine.sampled_thread(sample_.pid, sample_.tid, mode, fields_->time().value_or(0));
    sample_.comm = thread.comm;

    // Mostly the next record is a sample like this one, and its address would miss the cache.
    const size_t ip_offset = attr.sample_type & PERF_SAMPLE_IDENTIFIER ? 16 : 8;
    if (const Bytes next = recording_.after(record); next.size() >= ip_offset + 8)
      machine.prefetch(*thread.space, load_unaligned<uint64_t>(&next[ip_offset]));

    const uint64_t ip = fields_->ip().value_or(0);
    const InternedFrame& frame = machine.frame_at(*thread.space, mode, ip, false);
    sample_.ip = {ip, &frame};
    samples_by_frame_.add(frame);

    if (has_call_graph(attr)) {
      stacks_.build(sample_, attr, *thread.space);
      const bool as_asked = cuts_are_wanted_ && sample_.stack_end == StackEnd::depth_limit;
      stack_ends_.add(as_asked ? StackEnd::unverified : sample_.stack_end);
    } else {
      sample_.stack = {};
      sample_.stack_end = StackEnd::unverified;
    }

    values_.reset();
    if (!(attr.sample_type & PERF_SAMPLE_READ)) return &sample_;
    values_ = fields_->values();
    next_value_ = 0;
    return next_sample();
  }

  StackBuilder stacks_;
  RecordingAccess recording_;
  bool cuts_are_wanted_;
  bool names_are_wanted_;
  FlatMap<uint64_t, size_t> events_by_id_;

  std::optional<Sample> fields_;
  ResolvedSample sample_;
  std::optional<ReadValues> values_;
  size_t next_value_ = 0;
  FlatMap<std::pair<uint64_t, uint64_t>, uint64_t> counts_;

  FrameCounts samples_by_frame_;
  StackEndCounts stack_ends_;
  uint64_t damaged_ = 0;
  std::string first_damage_;
};

ReplayedMachine& ReplayedMachine::of(Replay& replay) { return replay.state_->machine; }

Replay::Replay(const Recording& recording, const ReplayOptions& options)
    : state_(std::make_unique<State>(recording.events(), &recording, options)) {}

Replay::Replay(std::span<const RecordedEvent> events, const ReplayOptions& options)
    : state_(std::make_unique<State>(events, nullptr, options)) {}

Replay::Replay(Replay&& other) noexcept = default;
Replay& Replay::operator=(Replay&& other) noexcept = default;
Replay::~Replay() = default;

const ResolvedSample* Replay::first_sample(const Record& record) {
  return state_->first_sample(record);
}

const ResolvedSample* Replay::next_sample() { return state_->next_sample(); }

ResolvedAddress Replay::resolve(int32_t pid, uint64_t address) {
  ReplayedMachine& machine = state_->machine;
  const AddressSpace& space = *machine.threads().find(pid, pid).space;
  return {address, &machine.frame_at(space, machine.mode_of(space, address), address, false)};
}

std::string_view Replay::comm(int32_t pid, int32_t tid) {
  return state_->machine.threads().find(pid, tid).comm;
}

Warnings Replay::warnings() const { return state_->warnings(); }

}  // namespace libprof::inline v1
