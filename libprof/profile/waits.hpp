#pragma once

#include <array>
#include <functional>
#include <unordered_map>

#include <libprof/replay.hpp>

#include "libprof/record/encode.hpp"
#include "libprof/symbols/binary.hpp"

namespace libprof::inline v1 {

/// Holds the functions "[blocked]" and "[preempted]". It must outlive the replay that names them.
class OffCpuBinary final : public Binary {
 public:
  static constexpr uint64_t blocked = 0;
  static constexpr uint64_t preempted = 1;

  OffCpuBinary();

  const Symbol* symbol_at(uint64_t position, uint64_t time) override;
  SymbolProblem problem() override { return {}; }
  void prefetch_symbols() override {}
  std::vector<const Symbol*> symbols_named(std::string_view /*name*/) override { return {}; }
};

/// Turns the time between a thread's SWITCH records into samples of event 0, whose periods are
/// nanoseconds. Everything must come in time order.
class WaitTracker {
 public:
  using Emit = std::function<void(const ResolvedSample&)>;

  WaitTracker(Replay& replay, OffCpuBinary& binary, Emit emit);

  /// For a thread that the events are on, and that may never run.
  void add_thread(int32_t pid, int32_t tid) { threads_[tid].pid = pid; }
  /// SWITCH records come from `resume` until `pause`.
  void resume(uint64_t time);
  void pause(uint64_t time);

  /// Any record but a sample.
  void note(const Record& record);
  /// A sample shows that its thread runs. One of a context switch also has the stack on which the
  /// thread is about to wait.
  void note(const ResolvedSample& sample, bool of_context_switch);
  /// Emits the waits that go on, up to this time.
  void settle(uint64_t time);
  /// Of all the time that was emitted, from 0 to 1.
  double share_without_stack() const;

 private:
  /// A thread that has given no sign since `resume` is blocked, unless its next one says otherwise.
  enum class Activity { silent, running, blocked, preempted };
  struct Thread {
    int32_t pid = -1;
    Activity activity = Activity::running;
    uint64_t since = 0;
    /// The first entry is kept free for the kind of wait.
    std::vector<ResolvedAddress> stack{1};
  };

  Thread& seen_running(int32_t pid, int32_t tid, uint64_t time);
  void emit_wait(int32_t tid, Thread& thread, uint64_t until);

  Replay& replay_;
  Emit emit_;
  std::array<const Frame*, 2> frames_{};
  Decoder decoder_;
  ByteBuffer record_;
  std::unordered_map<int32_t, Thread> threads_;
  bool active_ = false;
  uint64_t emitted_ = 0;
  uint64_t emitted_without_stack_ = 0;
};

}  // namespace libprof::inline v1
