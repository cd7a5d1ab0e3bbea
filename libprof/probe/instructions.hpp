#pragma once

// What only a function's machine code tells. Each gives nothing where that cannot be decoded, as
// in the running kernel or without the disassembler's library.

#include <set>

#include "libprof/probe/program.hpp"

namespace libprof::inline v1 {

/// An instruction, as far as the flow of control needs it.
struct FlowStep {
  enum class Kind { plain, call, branch, jump, returns, trap };

  uint64_t address = 0;
  uint64_t end = 0;
  Kind kind = Kind::plain;
  /// Absent if it is in a register or in memory.
  std::optional<uint64_t> target;
  /// The kernel refuses to probe some prefixes, and takes some AVX opcodes for jumps.
  bool is_safe_to_probe = true;
  bool is_padding = false;
};

/// By address.
std::optional<std::vector<FlowStep>> decode_flow(const ProbedProgram& program,
                                                 const FunctionSymbol& function);

/// How the calls of a function end.
struct FunctionExits {
  /// Its return instructions, those of its fragments, and those of the functions that it
  /// tail-calls, which return in its place.
  std::set<uint64_t> returns;
  /// The jumps that lead back to its entry: its own, which are loops, and those of tail callees.
  std::set<uint64_t> loops;
  std::set<uint64_t> reentries;
  /// False if it may also leave by a jump that cannot be followed, such as one to another file.
  bool complete = true;
};
FunctionExits exits_of(const ProbedProgram& program, const FunctionSymbol& function);

/// For each of these functions, the instructions that its direct calls in this file return to.
std::map<uint64_t, std::set<uint64_t>> return_sites(const ProbedProgram& program,
                                                    const std::set<uint64_t>& functions);

}  // namespace libprof::inline v1
