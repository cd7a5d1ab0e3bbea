#pragma once

#include <unordered_map>

#include "libprof/replay/stages/stage.hpp"

namespace libprof::inline v1 {

/// Measures the intervals in which threads are off the CPU, between their SWITCH records. Each goes
/// on as samples of event 0 that have no fields, and whose periods are nanoseconds. Their stacks
/// end in the frame "[blocked]" or "[preempted]".
class WaitStage final : public ReplayStage {
 public:
  /// The binary of those two frames.
  static constexpr std::string_view binary_name = "[off-cpu]";

  /// The samples of `switch_event` are taken at context switches. They give the waits their stacks,
  /// and go no further.
  WaitStage(ReplayedMachine& machine, std::optional<size_t> switch_event)
      : machine_(machine), switch_event_(switch_event) {}

  /// For a thread that the events were opened on, and that may never run.
  void observe(int32_t pid, int32_t tid) { machine_.tasks().find(pid, tid).observed = true; }
  /// The kernel writes SWITCH records from `resume` until `pause`.
  void resume(uint64_t time);
  void pause(uint64_t time);
  /// Passes on the part before `time` of each wait that is still open.
  void settle(uint64_t time);

  void on_record(const Record& record) override;
  void on_sample(StagedSample& sample) override;
  void add_warnings(Warnings& warnings) const override;

 private:
  /// A thread that has given no sign since `resume` is `unknown`. It counts as blocked, unless its
  /// first sign shows that it was running.
  enum class State { running, unknown, blocked, preempted };
  struct Wait {
    int32_t pid = -1;
    State state = State::running;
    uint64_t since = 0;
    /// The first entry is kept free for the kind of wait.
    std::vector<ResolvedAddress> stack{1};
  };

  Wait& close(TrackedThread& thread, uint64_t time);
  void emit(const TrackedThread& thread, Wait& wait, uint64_t until);

  ReplayedMachine& machine_;
  std::optional<size_t> switch_event_;
  std::unordered_map<int32_t, Wait> waits_;  // by tid
  bool active_ = false;
  uint64_t waited_ = 0;
  uint64_t waited_without_stack_ = 0;
};

}  // namespace libprof::inline v1
