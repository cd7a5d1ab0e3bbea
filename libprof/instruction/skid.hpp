#pragma once

// From the instruction that a sample names to the one that caused it.

#include "libprof/instruction/control_flow.hpp"

namespace libprof::inline v1 {

/// How far a sample's ip has moved past the instruction that caused the sample.
enum class Skid : uint8_t {
  none,
  /// The ip is that of the instruction that ran next, as after a trap.
  one_instruction,
  /// An interrupt waits for the instruction that stalls, and so mostly lands on the next.
  variable,
  /// The cause is no instruction, but the fetching of one.
  instruction_fetch,
};

/// The memory-accessing instructions that may have caused the samples at one ip.
struct Suspects {
  std::vector<uint32_t> instructions;
  /// Whether a path that ends without a memory access explains the samples just as well.
  bool doubtful = false;
};

/// `samples` has the number of samples at each instruction, which shows which paths were taken.
Suspects suspects_of(const ControlFlow& flow, uint32_t instruction, Skid skid,
                     std::span<const uint64_t> samples);

}  // namespace libprof::inline v1
