#include "libprof/recorder/live_unwinder.hpp"

#include "libprof/base/format.hpp"
#include "libprof/sampling/record_bytes.hpp"

namespace libprof::inline v1 {
namespace {

#ifdef __aarch64__
constexpr UnwindMachine host = UnwindMachine::arm64;
#else
constexpr UnwindMachine host = UnwindMachine::x86_64;
#endif

constexpr size_t batch_size = 512 << 10;
// With the kernel's frames and the other fields, these fit in a record.
constexpr uint16_t most_user_frames = 7500;

void append(ByteBuffer& out, Bytes bytes) { out.insert(out.end(), bytes.begin(), bytes.end()); }

}  // namespace

bool LiveUnwinder::is_wanted_by(const Sampler& sampler) {
  for (size_t index = 0; index < sampler.events().size(); index++)
    if (sampler.call_graph_mode(index) == CallGraph::Mode::unwind) return true;
  return false;
}

LiveUnwinder::LiveUnwinder(const Sampler& sampler, const SamplerOptions& options,
                           size_t most_backlog)
    : most_backlog_(most_backlog),
      dropped_fields_(PERF_SAMPLE_STACK_USER |
                      (options.user_registers ? 0 : PERF_SAMPLE_REGS_USER)),
      stored_events_(sampler.events()),
      sampled_(sampler.decoder()),
      machine_({.symbols = {.debuginfod = false},
                .detail = ReplayOptions::Detail::addresses,
                .background_threads = false},
               {.live = true}, nullptr),
      unwinder_(host),
      stage_("libprof-unwind", SIZE_MAX, [this](Batch& batch) { unwind(batch); }) {
  for (size_t index = 0; index < stored_events_.size(); index++) {
    Attr& attr = stored_events_[index].attr;
    unwound_.push_back(sampler.call_graph_mode(index) == CallGraph::Mode::unwind);
    if (unwound_[index]) {
      attr->sample_type &= ~dropped_fields_;
      attr->sample_stack_user = 0;
      if (!options.user_registers) attr->sample_regs_user = 0;
      attr->exclude_callchain_user = false;
      attr->sample_max_stack = most_user_frames;
    }
    stored_.add_event(attr, stored_events_[index].ids);
  }
}

void LiveUnwinder::push(const Record& record) {
  if (filling_.records.empty()) filling_.lacks_dumps = backlog_ >= most_backlog_;
  const auto sample = record.sample();
  const auto dump = sample && unwound_[*record.event_index()] ? sample->user_stack() : std::nullopt;
  if (dump && dump->capacity > 0 && filling_.lacks_dumps) {
    append_with_dump(filling_.records, record, *sample, {});
    skipped_++;

  } else {
    append(filling_.records, record.bytes());
  }
  if (filling_.records.size() >= batch_size) submit();
}

void LiveUnwinder::submit() {
  if (filling_.records.empty()) return;
  backlog_ += filling_.records.size();
  stage_.push(filling_);
}

void LiveUnwinder::collect(bool wait, const Sampler::Visitor& visit) {
  submit();
  if (wait) stage_.finish();
  collected_.clear();
  {
    const std::lock_guard lock{mutex_};
    collected_.swap(done_);
  }
  for_each_record(stored_, collected_, visit);
}

void LiveUnwinder::unwind(const Batch& batch) {
  for_each_record(sampled_, batch.records, [&](const Record& record) {
    const auto sample = record.sample();
    if (!sample) machine_.apply(record);
    if (!sample || !unwound_[*record.event_index()]) {
      const std::lock_guard lock{mutex_};
      append(done_, record.bytes());
      return;
    }
    const StackEnd end = build_chain(record, *sample);
    chain_.insert(chain_.end(), markers_for(end), PERF_CONTEXT_USER);
    const std::lock_guard lock{mutex_};
    append_with_call_chain(done_, record, chain_, dropped_fields_);
    ends_.add(batch.lacks_dumps ? StackEnd::unverified : end);
  });
  backlog_ -= batch.records.size();
}

StackEnd LiveUnwinder::build_chain(const Record& record, const Sample& sample) {
  const ReplayedThread& thread =
      machine_.sampled_thread(sample.pid().value_or(-1), sample.tid().value_or(-1),
                              record.cpu_mode(), sample.time().value_or(0));
  const StackEnd end = unwinder_.unwind(*thread.space, *sample.user_registers(),
                                        *sample.user_stack(), most_user_frames, frames_);
  const PackedSpan<uint64_t> kernel = *sample.call_chain();
  chain_.assign(kernel.begin(), kernel.end());
  // Readers take the first address of a context as exact, and the others as return addresses.
  for (const UnwoundFrame& frame : frames_) {
    if (!frame.is_return_address) chain_.push_back(PERF_CONTEXT_USER);
    chain_.push_back(frame.address);
  }
  return end;
}

void LiveUnwinder::add_warnings(Warnings& lines) const {
  const std::lock_guard lock{mutex_};
  lines.add_all(ends_.warnings());
  if (skipped_)
    lines.add(
        Warning::Kind::cut_stacks,
        str_format(
            "unwinding could not keep up, so {} samples lack their callers; lower the frequency "
            "(`SamplerOptions::frequency`), or record with `SamplerOptions::call_graph` dwarf",
            skipped_),
        skipped_);
}

}  // namespace libprof::inline v1
