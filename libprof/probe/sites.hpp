#pragma once

// From a point, as the user named it, to addresses.

#include <libprof/warning.hpp>

#include "libprof/probe/program.hpp"
#include "libprof/probe/request.hpp"

namespace libprof::inline v1 {

struct ProbeSite {
  uint64_t address = 0;
  /// The symbol that has the address, or null.
  const FunctionSymbol* symbol = nullptr;
  /// The function that was meant, which may be inlined there.
  std::string function;
  /// They end in that function or one of its blocks. Empty without DWARF.
  Scopes scopes;
  bool at_entry = false;
  bool is_inlined = false;

  // Of a marker.
  std::string_view provider;
  std::optional<std::string_view> operands;
  uint64_t semaphore = 0;

  /// "parse+12"
  std::string description() const;
};

/// At least one, by address. Throws if there is none or too many. What it leaves out is added to
/// `warnings`.
std::vector<ProbeSite> find_sites(ProbedProgram& program, const ProbeRequest& request,
                                  Warnings& warnings);

/// The entries of a function's copies, whether called or inlined. Throws if there is none.
std::vector<ProbeSite> function_entries(ProbedProgram& program, const ProbeRequest& request,
                                        bool inlined_copies);

/// The first place in its function at which an unoptimised one has stored its parameters.
ProbeSite after_prologue(ProbedProgram& program, ProbeSite entry);

/// Whether `typed` is the path or its end, in whole names.
bool is_source_named(std::string_view path, std::string_view typed);

}  // namespace libprof::inline v1
