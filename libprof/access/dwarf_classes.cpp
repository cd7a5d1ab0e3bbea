// What only C++'s classes have: vtables, virtual bases, and bases that name their derived class.

#include "libprof/access/dwarf_program.hpp"

namespace libprof::inline v0 {
namespace {

/// The one constant in an attribute's expression. That is a method's index in its vtable, or how
/// far before the vtable a virtual base's offset is kept.
std::optional<uint64_t> constant_in(Dwarf_Die die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(dwarf_attr(&die, name, &attribute), &operations, &count) != 0)
    return std::nullopt;
  for (const Dwarf_Op& operation : std::span{operations, count}) {
    if (operation.atom >= DW_OP_lit0 && operation.atom <= DW_OP_lit31)
      return operation.atom - DW_OP_lit0;
    if (operation.atom >= DW_OP_const1u && operation.atom <= DW_OP_constu) return operation.number;
  }
  return std::nullopt;
}

/// The base class that shares its vtable pointer.
const Shape* primary_base(const Shape& type) {
  for (const Shape::Part& part : type.parts())
    if (part.offset == 0 && part.member->role == Field::Role::base && part.size >= 8)
      return part.shape;
  return nullptr;
}

}  // namespace

const Shape* DwarfProgram::vtable_entry(const Shape& type, int64_t offset) {
  auto [known, is_new] = vtable_entries_.insert({reinterpret_cast<uintptr_t>(&type), offset});
  if (!is_new) return known;
  const Shape* holder = &type;
  for (unsigned depth = 0; holder && holder->has_parts() && !known && depth < TypeWalk::most_depth;
       depth++) {
    for_each_child(
        types_->entry_of(holder->node()), [&, &found = known](Dwarf_Die& child, int tag) {
          if (!dwarf_hasattr(&child, DW_AT_virtuality)) return;
          // GCC gives each destructor the index 0, or none.
          const char* name = dwarf_diename(&child);
          if (tag == DW_TAG_subprogram && offset >= 0 && name && *name != '~' &&
              constant_in(child, DW_AT_vtable_elem_location) == static_cast<uint64_t>(offset) / 8)
            found = shapes_.of(types_->type_at(child));
          if (tag == DW_TAG_inheritance && offset < 0 &&
              constant_in(child, DW_AT_data_member_location) == -static_cast<uint64_t>(offset))
            found = type_of(child);
        });
    holder = primary_base(*holder);
  }
  return known;
}

Value DwarfProgram::as_derived(const Value& base) {
  const Shape& type = *base.shape;
  if (type.kind() != Shape::Kind::structure || !type.node().name.ends_with('>')) return {};
  const Shape* derived = containers_.argument(types_->entry_of(type.node()), 0);
  for (const Shape::Part& part : derived ? derived->parts() : std::span<const Shape::Part>{})
    if (part.member->role == Field::Role::base && holds_at(*part.shape, 0, type)) {
      Value whole = base;
      whole.shape = derived;
      return whole + Value::constant(static_cast<int64_t>(part.offset));
    }
  return {};
}

}  // namespace libprof::inline v0
