#pragma once

#include "libprof/probe/arguments.hpp"

namespace libprof::inline v1 {

inline bool is_record_kind(TypeKind kind) {
  return kind == TypeKind::structure || kind == TypeKind::union_type;
}

/// What the kernel is to fetch for `steps`, such as "->names[2].text", after a variable. Throws if
/// they do not suit its type, or if that part cannot be read there.
FetchedArgument follow_members(const ProbedProgram& program, const ProbeSite& site,
                               const ArgumentRequest& request, const ProbeVariable& variable,
                               std::string_view steps);

}  // namespace libprof::inline v1
