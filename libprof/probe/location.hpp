#pragma once

// Where a value is at a probe, in terms of what the kernel can fetch: registers, constants, and
// memory at a constant distance from either.

#include "libprof/probe/sites.hpp"

namespace libprof::inline v1 {

/// A DWARF location, reduced to an operand of a tracefs fetch argument.
struct FetchLocation {
  enum class Kind {
    value,    // `base` fetches the value itself
    memory,   // it is `offset` bytes after what `base` fetches
    address,  // it is at the program's address `offset`
  };

  Kind kind = Kind::value;
  std::string base;
  int64_t offset = 0;
  /// The value is the address itself, not the memory there. The kernel can dereference that
  /// address, but cannot report it.
  bool is_pointer_to = false;
};

/// Offsets come from debug information, which may be damaged.
inline int64_t wrapping_sum(int64_t a, uint64_t b) { return static_cast<int64_t>(a + b); }

/// Compilers scatter small structs over registers.
struct Piece {
  uint64_t offset = 0;
  uint64_t size = UINT64_MAX;
  FetchLocation where;
};

struct VariableLocation {
  /// Empty if there is a `problem`.
  std::vector<Piece> pieces;
  /// What follows the variable's name in a sentence, as "is optimised out".
  std::string_view problem;
  /// Whether it is only there once the function's prologue has run.
  bool needs_prologue = false;
};

/// Of a variable or a parameter in the site's scopes, or of a global one.
VariableLocation locate_variable(ProbedProgram& program, const ProbeSite& site, Dwarf_Die variable);

/// tracefs's name for a DWARF register, such as "%di". Empty if probes cannot read it.
std::string probe_register(uint16_t machine, uint64_t number);
/// Where a function's entry has the word of integer arguments with this index.
std::optional<FetchLocation> argument_word(uint16_t machine, size_t index);

}  // namespace libprof::inline v1
