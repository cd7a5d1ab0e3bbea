#include "libprof/probe/location.hpp"

#include "libprof/base/format.hpp"
#include "libprof/data_types/dwarf_location.hpp"

namespace libprof::inline v1 {
namespace {

constexpr std::string_view optimised_out = "is optimised out";
constexpr std::string_view only_computed = "is optimised out, and could only be computed";
constexpr std::string_view in_other_register = "is in a register that probes cannot read";

using Operations = std::span<Dwarf_Op>;

/// Several statements may share an address. The location-list entries of all but the last then have
/// empty ranges, and the first is the one that holds on entering a function.
Operations operations_at(Dwarf_Attribute& attribute, uint64_t address, bool at_entry,
                         bool& is_list) {
  Operations found;
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  for (ptrdiff_t next = 0; (next = dwarf_getlocations(&attribute, next, &base, &start, &end,
                                                      &operations, &count)) > 0;) {
    is_list = end != UINT64_MAX;
    if (start != address && (address < start || address >= end)) continue;
    found = {operations, count};
    if (at_entry || start != end) break;
  }
  return found;
}

/// Evaluates a location as far as it is a sum of one fetch and a constant.
class LocationReader {
 public:
  LocationReader(ProbedProgram& program, const ProbeSite& site) : program_(program), site_(site) {}

  VariableLocation read(Dwarf_Attribute attribute) {
    bool is_list = false;
    Operations rest = operations_at(attribute, site_.address, site_.at_entry, is_list);
    VariableLocation location;
    for (uint64_t offset = 0; !rest.empty();) {
      size_t count = 0;
      while (count < rest.size() && rest[count].atom != DW_OP_piece) count++;
      const uint64_t size = count < rest.size() ? rest[count].number : UINT64_MAX - offset;
      if (auto where = evaluate(attribute, rest.first(count), true))
        location.pieces.push_back({offset, size, std::move(*where)});
      offset += size;
      rest = rest.subspan(std::min(count + 1, rest.size()));
    }
    if (location.pieces.empty()) location.problem = problem_;
    location.needs_prologue = !is_list && uses_own_frame_;
    return location;
  }

 private:
  using Kind = FetchLocation::Kind;

  std::nullopt_t give_up(std::string_view problem) {
    problem_ = problem;
    return std::nullopt;
  }

  std::optional<FetchLocation> from_register(Kind kind, uint64_t number, int64_t offset) {
    std::string name = probe_register(program_.machine(), number);
    if (name.empty()) return give_up(in_other_register);
    return FetchLocation{kind, std::move(name), offset};
  }

  std::optional<FetchLocation> frame_address(int64_t offset) {
    const auto rule = program_.frame_rule(site_.address);
    if (rule && rule->kind == RegisterRule::is_register)
      return from_register(Kind::memory, rule->base, wrapping_sum(rule->offset, offset));
    if (!site_.at_entry || site_.is_inlined)
      return give_up("is in a frame that has no simple unwind rule");
    return FetchLocation{Kind::memory, "%sp",
                         wrapping_sum(offset, program_.machine() == EM_X86_64 ? 8 : 0)};
  }

  std::optional<FetchLocation> in_frame(int64_t offset) {
    Dwarf_Die function = site_.scopes.size() > 1 ? site_.scopes[1] : Dwarf_Die{};
    Dwarf_Attribute attribute;
    if (!function.addr || !dwarf_attr(&function, DW_AT_frame_base, &attribute))
      return give_up(optimised_out);
    bool is_list = false;
    const Operations operations = operations_at(attribute, site_.address, false, is_list);
    auto base = evaluate(attribute, operations, false);
    if (!base) return base;
    uses_own_frame_ = offset < 0 || operations[0].atom != DW_OP_call_frame_cfa;
    return FetchLocation{Kind::memory, base->base, wrapping_sum(base->offset, offset)};
  }

  /// What a register held when the function was entered is still there at its entry.
  std::optional<FetchLocation> entry_value(Dwarf_Attribute& attribute, Dwarf_Op& operation) {
    Dwarf_Attribute inner;
    Dwarf_Op* operations = nullptr;
    size_t count = 0;
    if (!site_.symbol || site_.symbol->address != site_.address ||
        dwarf_getlocation_attr(&attribute, &operation, &inner) != 0 ||
        dwarf_getlocation(&inner, &operations, &count) != 0 || count != 1 ||
        operations[0].atom < DW_OP_reg0 || operations[0].atom > DW_OP_reg31)
      return give_up(optimised_out);
    return from_register(Kind::value, operations[0].atom - DW_OP_reg0, 0);
  }

  static std::optional<int64_t> constant_of(Operations operations) {
    if (operations.size() != 2 || operations[1].atom != DW_OP_stack_value) return std::nullopt;
    const unsigned atom = operations[0].atom;
    if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) return atom - DW_OP_lit0;
    if (atom >= DW_OP_const1u && atom <= DW_OP_consts) return operations[0].number;
    return std::nullopt;
  }

  std::optional<FetchLocation> address_in(const LocationPiece& piece, bool may_use_frame) {
    switch (piece.base) {
      case LocationPiece::Base::machine_register:
        return from_register(Kind::memory, piece.which, piece.offset);
      case LocationPiece::Base::frame_base:
        return may_use_frame ? in_frame(piece.offset) : std::nullopt;
      case LocationPiece::Base::frame:
        return frame_address(piece.offset);
      case LocationPiece::Base::image:
        return FetchLocation{Kind::address, "", piece.offset};
      default:
        return give_up("is thread-local, which probes cannot read");
    }
  }

  std::optional<FetchLocation> evaluate(Dwarf_Attribute& attribute, Operations operations,
                                        bool may_use_frame) {
    if (operations.empty()) return give_up(optimised_out);
    if (const auto constant = constant_of(operations))
      return FetchLocation{.base = str_format("\\{}", *constant)};
    const unsigned first = operations[0].atom;
    if (first == DW_OP_regx) return give_up(in_other_register);
    if (first == DW_OP_entry_value || first == DW_OP_GNU_entry_value)
      return operations.size() == 2 && operations[1].atom == DW_OP_stack_value
                 ? entry_value(attribute, operations[0])
                 : give_up(optimised_out);

    const std::vector<LocationPiece> pieces = pieces_of(attribute, operations);
    if (pieces.size() != 1) return give_up(only_computed);
    auto where = address_in(pieces[0], may_use_frame);
    if (!where || pieces[0].form == LocationPiece::Form::memory) return where;
    if (pieces[0].form == LocationPiece::Form::indirect)
      return FetchLocation{Kind::memory, where->kind == Kind::address
                                             ? program_.memory_text(where->offset, site_.address)
                                             : str_format("{:+}({})", where->offset, where->base)};
    if (where->kind == Kind::memory && where->offset == 0)
      where->kind = Kind::value;
    else
      where->is_pointer_to = true;
    return where;
  }

  ProbedProgram& program_;
  const ProbeSite& site_;
  std::string_view problem_ = optimised_out;
  bool uses_own_frame_ = false;
};

}  // namespace

VariableLocation locate_variable(ProbedProgram& program, const ProbeSite& site,
                                 Dwarf_Die variable) {
  Dwarf_Attribute attribute;
  if (dwarf_attr(&variable, DW_AT_location, &attribute))
    return LocationReader{program, site}.read(attribute);
  // Compilers give a negative constant a signed form, and so the other forms are not extended.
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&variable, DW_AT_const_value, &attribute), &value) != 0)
    return {.problem = optimised_out};
  return {{{.where = {.base = str_format("\\{}", static_cast<int64_t>(value))}}}};
}

std::string probe_register(uint16_t machine, uint64_t number) {
  constexpr std::string_view x86_names[] = {"ax", "dx", "cx", "bx", "si", "di", "bp", "sp"};
  if (machine == EM_X86_64 && number < 8) return str_format("%{}", x86_names[number]);
  if (machine == EM_X86_64 && number < 16) return str_format("%r{}", number);
  if (machine == EM_AARCH64 && number < 31) return str_format("%x{}", number);
  return machine == EM_AARCH64 && number == 31 ? "%sp" : "";
}

std::optional<FetchLocation> argument_word(uint16_t machine, size_t index) {
  constexpr unsigned x86_registers[] = {5, 4, 1, 2, 8, 9};
  if (machine != EM_X86_64 && machine != EM_AARCH64) return std::nullopt;
  const bool is_x86 = machine == EM_X86_64;
  const size_t in_registers = is_x86 ? 6 : 8;
  if (index < in_registers)
    return FetchLocation{.base = probe_register(machine, is_x86 ? x86_registers[index] : index)};
  return FetchLocation{FetchLocation::Kind::memory, "%sp",
                       static_cast<int64_t>(8 * (index - in_registers + is_x86))};
}

}  // namespace libprof::inline v1
