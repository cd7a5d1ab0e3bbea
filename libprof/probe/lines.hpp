#pragma once

#include "libprof/probe/sites.hpp"

namespace libprof::inline v1 {

/// One place for each copy of the request's lines. Throws if they have no code.
std::vector<ProbeSite> line_sites(ProbedProgram& program, const ProbeRequest& request,
                                  Warnings& warnings);

/// As ProbeFinder::lines.
ProbeLines list_lines(ProbedProgram& program, std::string_view range);

/// As `perf probe -l` says where a probe is: "parse:2@/src/app.c", or else "parse+12".
std::string describe_address(ProbedProgram& program, uint64_t address, bool at_return);

}  // namespace libprof::inline v1
