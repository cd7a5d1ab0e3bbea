#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <optional>

namespace libprof::inline v1 {

/// A string attribute of the DIE, or of the DIE that its DW_AT_abstract_origin or
/// DW_AT_specification refers to. Null if there is none.
inline const char* inherited_string(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
}

inline std::optional<uint64_t> number_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

}  // namespace libprof::inline v1
