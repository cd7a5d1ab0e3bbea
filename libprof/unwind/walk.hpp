#pragma once

#include "libprof/unwind/rule_cache.hpp"
#include "libprof/unwind/unwinder.hpp"

namespace libprof::inline v1 {

/// A frame that was left by a simple rule, whose other saved registers are not yet read.
struct LazyFrame {
  uint64_t cfa;
  uint32_t rule_index;
};

/// One sample's walk. Nearly every step needs only pc, sp and fp, so the other registers are
/// brought up to date only when a rule asks for them.
class Walk {
 public:
  /// `registers` has pc and sp. `lazy` is scratch space.
  Walk(const UnwindArchitecture& architecture, RuleCache& rules, std::vector<LazyFrame>& lazy,
       const RegisterFile& registers, const UserStack& stack, CodeMap& code);

  UnwindEnd run(size_t max_frames, std::vector<UnwoundFrame>& frames);

 private:
  /// Nothing while the walk goes on.
  using Ending = std::optional<UnwindEnd>;

  // walk.cpp: code that has CFI.
  bool enter_region();
  Ending step_simply(const UnwindRule& rule);
  Ending step_by_row(const FrameRow& row);
  std::optional<uint64_t> recover(const FrameRow& row, unsigned number, uint64_t cfa);
  void restore_saved_registers();
  Ending resume_interrupted(const RegisterFile& interrupted);
  Ending return_to(uint64_t pc, uint64_t sp);
  UnwindEnd failure() const;

  // walk_without_cfi.cpp: code that has none.
  Ending step_without_cfi(UnwindRule::Kind kind);
  bool is_at_arm64_signal_frame();
  Ending step_over_signal_frame();
  Ending step_out_of_stub();
  bool step_out_of_leaf();
  Ending step_by_frame_pointer();
  bool is_call_site(uint64_t address);

  const UnwindArchitecture& architecture_;
  RuleCache& rules_;
  std::vector<LazyFrame>& lazy_;
  CodeMap& code_;
  RegisterFile registers_;
  StackMemory memory_;
  size_t stack_size_;
  bool dump_is_full_;

  CodeRegion region_;
  uint64_t pc_;
  uint64_t sp_;
  uint64_t fp_;
  /// Whether `pc_` is an interrupted instruction, and no return address.
  bool is_exact_ = true;
  /// On arm64 a frame record may be anywhere in its frame, so it does not give the caller's sp.
  bool sp_is_estimate_ = false;
  /// Whether it was taken without CFI.
  bool last_step_was_guess_ = false;
  /// Whether a signal frame led to a stack other than the one that was copied.
  bool has_left_the_stack_ = false;
};

}  // namespace libprof::inline v1
