#pragma once

#include <atomic>

#include <libprof/sampler.hpp>
#include <libprof/warning.hpp>

#include "libprof/base/stage.hpp"
#include "libprof/record/encode.hpp"
#include "libprof/replay/shortfalls.hpp"
#include "libprof/replay/stack_builder.hpp"

namespace libprof::inline v1 {

/// `--call-graph unwind`: turns the stack dumps in a sampler's stream into call chains. It does so
/// on a thread of its own, so that the rings are still drained while a binary's tables are read.
/// For one thread at a time.
class LiveUnwinder {
 public:
  static bool is_wanted_by(const Sampler& sampler);

  /// `options` are the sampler's. While `most_backlog` bytes wait to be unwound, new samples keep
  /// only their first user frame.
  LiveUnwinder(const Sampler& sampler, const SamplerOptions& options,
               size_t most_backlog = size_t{256} << 20);

  /// As the records that come out have them.
  const std::vector<RecordedEvent>& events() const { return stored_events_; }

  /// Takes the stream's next record, and never waits.
  void push(const Record& record);
  /// Visits, in their order, the records that are done, or with `wait` all that were pushed.
  void collect(bool wait, const Sampler::Visitor& visit);

  /// Adds a line for each reason that has cut stacks.
  void add_warnings(Warnings& lines) const;

 private:
  struct Batch {
    ByteBuffer records;
    bool lacks_dumps = false;

    void clear() { records.clear(); }
  };

  void submit();
  void unwind(const Batch& batch);
  StackEnd build_chain(const Record& record, const Sample& sample);

  const size_t most_backlog_;
  const uint64_t dropped_fields_;
  std::vector<RecordedEvent> stored_events_;
  std::vector<bool> unwound_;  // by event
  const Decoder sampled_;
  Decoder stored_;
  Batch filling_;
  ByteBuffer collected_;
  uint64_t skipped_ = 0;
  std::atomic<size_t> backlog_ = 0;

  // The stage's own.
  ReplayedMachine machine_;
  DumpUnwinder unwinder_;
  std::vector<UnwoundFrame> frames_;
  std::vector<uint64_t> chain_;

  mutable std::mutex mutex_;  // for the next two
  ByteBuffer done_;
  StackEndCounts ends_;

  Stage<Batch> stage_;  // last, so that its thread ends first
};

}  // namespace libprof::inline v1
