#pragma once

// The copies that an optimiser has made of a source line. GCC marks each in its line table. LLVM
// marks only where the line number changes: also where one copy resumes, and not where the next
// follows it directly. So for LLVM's code they are found from the flow of control.

#include "libprof/probe/program.hpp"

namespace libprof::inline v1 {

struct LineCopies {
  /// Where each begins, so that a run of the line passes exactly one.
  std::vector<uint64_t> starts;
  /// False if one of them may stand for several runs, as in a vectorised loop.
  bool exact = true;
};

/// Within the function or the inlined call that `scopes` end in, of which `first` is the line's
/// first statement. Nothing if the code cannot be decoded, or if the line is the head of a loop.
std::optional<LineCopies> find_line_copies(const ProbedProgram& program, const LineRow& first,
                                           const Scopes& scopes);

}  // namespace libprof::inline v1
