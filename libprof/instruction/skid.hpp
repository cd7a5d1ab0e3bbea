#pragma once

// From the instruction that a sample names to the one that caused it.

#include "libprof/instruction/control_flow.hpp"

namespace libprof::inline v1 {

/// How far a sample's ip lies behind the instruction that caused it.
enum class Skid : uint8_t {
  none,
  /// The ip is that of the instruction that ran next, as after a trap.
  one_instruction,
  /// An interrupt waits for the instruction that stalls, and so mostly lands on the next.
  variable,
  /// The cause is no instruction, but the fetching of one.
  instruction_fetch,
};

/// The instructions that may have caused the samples at one, as far as they access memory.
struct Suspects {
  std::vector<uint32_t> instructions;
  /// Whether another way there, without an access, is as likely.
  bool doubtful = false;
};

/// `samples` has, for each instruction, how many landed on it. They tell which ways were taken.
Suspects suspects_of(const ControlFlow& flow, uint32_t instruction, Skid skid,
                     std::span<const uint64_t> samples);

}  // namespace libprof::inline v1
