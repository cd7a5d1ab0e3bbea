#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "libprof/types/dwarf.hpp"

namespace libprof::inline v1 {

/// A unit, one of its functions, and the blocks and inlined calls inside that, the outermost first.
using Scopes = std::vector<Dwarf_Die>;

inline bool is_function_entry(Dwarf_Die die) {
  const int tag = dwarf_tag(&die);
  return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
}
/// The last function or inlined call among them.
std::optional<Dwarf_Die> innermost_function(const Scopes& scopes);
/// The entry that all copies of a function refer to.
Dwarf_Die origin_of(Dwarf_Die function);
/// Where a function or an inlined call is entered.
std::optional<uint64_t> entry_address(Dwarf_Die function);

/// Where a function is defined.
struct Declaration {
  /// Empty if unknown.
  std::string file;
  uint32_t line = 0;
};
Declaration declaration_of(Dwarf_Die function);

struct LineRow {
  uint64_t address = 0;
  /// libdw's, which may be relative to the unit's folder.
  const char* file = "";
  uint32_t line = 0;
  uint32_t column = 0;
  bool is_statement = false;
  bool ends_prologue = false;
};
/// By address.
std::vector<LineRow> line_rows(Dwarf_Die unit);
/// Absolute, if the unit says where it was compiled.
std::string source_path(Dwarf_Die unit, const char* file);

/// The functions of a file's DWARF. For one thread at a time.
class CodeIndex {
 public:
  explicit CodeIndex(std::shared_ptr<DwarfTypes> types);

  DwarfTypes& types() const { return *types_; }
  std::span<const Dwarf_Die> units() const { return units_; }
  /// Whether some units keep their functions in .dwo files, which are not read.
  bool has_split_units() const { return has_split_units_; }

  /// Empty if no unit has the address.
  Scopes scopes_at(uint64_t address);
  /// The scopes that are visited end in the call.
  void for_each_inlined_call(const std::function<void(const Scopes&)>& visit);
  /// Its symbol or, where it has none, its name with its namespaces and classes.
  const std::string& symbol_of(Dwarf_Die function);

 private:
  const std::vector<Dwarf_Die>& functions_of(size_t unit);

  std::shared_ptr<DwarfTypes> types_;
  std::vector<Dwarf_Die> units_;
  std::vector<std::optional<std::vector<Dwarf_Die>>> functions_;  // by unit
  std::unordered_map<const void*, std::string> symbols_;          // by origin
  bool has_split_units_ = false;
};

}  // namespace libprof::inline v1
