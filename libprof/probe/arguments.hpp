#pragma once

#include "libprof/probe/variables.hpp"

namespace libprof::inline v1 {

/// One field of a probe's payload: "NAME=FETCH:TYPE" in tracefs's syntax.
struct FetchedArgument {
  std::string name;
  std::string fetch;
  /// Empty for the kernel's default.
  std::string type;
  /// Whether "$params" or "$vars" stood for it, so that it may be left out.
  bool is_optional = false;
  /// The width of a signed bitfield or part of a register, whose sign the kernel does not extend.
  unsigned signed_bits = 0;
};

/// The request's arguments at one site, which is moved past the prologue if they need that. Throws
/// for one that is named and cannot be read there. The others are added to `left_out`.
std::vector<FetchedArgument> fetch_arguments(ProbedProgram& program, const ProbeRequest& request,
                                             ProbeSite& site, std::vector<std::string>& left_out);

}  // namespace libprof::inline v1
