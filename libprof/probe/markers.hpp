#pragma once

// USDT markers: the nops that <sys/sdt.h> leaves in a program, and its notes about them.

#include <libprof/warning.hpp>

#include "libprof/probe/variables.hpp"

namespace libprof::inline v1 {

/// All of them. A site's `function` is its marker's name.
std::vector<ProbeSite> all_markers(const ProbedProgram& program);
/// For "[PROVIDER:]NAME", which may be globs. Throws if there is none.
std::vector<ProbeSite> marker_sites(ProbedProgram& program, std::string_view name, Warnings& notes);
/// Its operands, as the parameters arg1, arg2 and so on.
std::vector<ProbeVariable> marker_variables(const ProbedProgram& program, const ProbeSite& site);

}  // namespace libprof::inline v1
