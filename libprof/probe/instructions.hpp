#pragma once

// What only a function's machine code tells. Each gives nothing where that cannot be decoded, as
// in the running kernel or without the disassembler's library.

#include "libprof/probe/program.hpp"

namespace libprof::inline v1 {

/// The addresses of a function's instructions.
std::optional<std::vector<uint64_t>> instruction_starts(const ProbedProgram& program,
                                                        const FunctionSymbol& function);

/// The addresses of its return instructions, also in its fragments. Nothing, too, if it has none or
/// may end in a jump to another function.
std::optional<std::vector<uint64_t>> return_instructions(const ProbedProgram& program,
                                                         const FunctionSymbol& function);

}  // namespace libprof::inline v1
