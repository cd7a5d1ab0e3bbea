#pragma once

#include "libprof/access/memory_view.hpp"

namespace libprof::inline v0 {

/// What a call does besides the usual, as its target's name and the debug information tell.
struct CallEffect {
  enum class Kind : uint8_t { ordinary, keeps_registers, finds_thread_local, steps_to_node };

  Kind kind = Kind::ordinary;
  Callee callee;
};
using CallEffects = std::function<CallEffect(const Instruction& call)>;

/// Carries types from the variables' locations through a function's control flow, and gives what
/// each of its instructions touches.
std::vector<Access> infer_accesses(const ControlFlow& flow, const MemoryView::Surroundings& around,
                                   const CallingConvention& convention, const CallEffects& calls);

}  // namespace libprof::inline v0
