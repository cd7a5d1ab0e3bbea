#include "libprof/probe/code_index.hpp"

#include <algorithm>
#include <cstdlib>

#include "libprof/base/format.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t most_scope_depth = 512;

bool has_code(Dwarf_Die die) {
  return dwarf_hasattr(&die, DW_AT_low_pc) || dwarf_hasattr(&die, DW_AT_ranges);
}

bool is_inner_scope(int tag) {
  return tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
         tag == DW_TAG_try_block || tag == DW_TAG_catch_block;
}

/// GCC describes a lambda inside the function that has it.
void collect_functions(Dwarf_Die parent, std::vector<Dwarf_Die>& functions, size_t depth) {
  if (depth > most_scope_depth) return;
  for_each_child(parent, [&](Dwarf_Die die, int tag) {
    if (tag == DW_TAG_subprogram && has_code(die)) functions.push_back(die);
    if (tag != DW_TAG_inlined_subroutine) collect_functions(die, functions, depth + 1);
  });
}

void visit_inlined_calls(Scopes& scopes, const std::function<void(const Scopes&)>& visit) {
  if (scopes.size() > most_scope_depth) return;
  for_each_child(scopes.back(), [&](Dwarf_Die die, int tag) {
    if (!is_inner_scope(tag)) return;
    scopes.push_back(die);
    if (tag == DW_TAG_inlined_subroutine) visit(scopes);
    visit_inlined_calls(scopes, visit);
    scopes.pop_back();
  });
}

bool descend_to(Scopes& scopes, uint64_t address) {
  bool found = false;
  if (scopes.size() > most_scope_depth) return found;
  for_each_child(scopes.back(), [&](Dwarf_Die die, int tag) {
    if (found || !is_inner_scope(tag)) return;
    const bool holds = dwarf_haspc(&die, address) > 0;
    if (!holds && has_code(die)) return;
    scopes.push_back(die);
    found = descend_to(scopes, address) || holds;
    if (!found) scopes.pop_back();
  });
  return found;
}

std::string qualified_name_of(Dwarf_Die die) {
  std::string name = inherited_string(die, DW_AT_name) ?: "";
  Dwarf_Die unit;
  const int language = dwarf_diecu(&die, &unit, nullptr, nullptr) ? dwarf_srclang(&unit) : 0;
  if (language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11) return name;
  die = referred_entry(die, DW_AT_specification).value_or(die);
  Dwarf_Die* found = nullptr;
  const int count = dwarf_getscopes_die(&die, &found);
  const std::unique_ptr<Dwarf_Die, void (*)(void*)> owner{count > 0 ? found : nullptr, std::free};
  for (int outer = 1; outer < count - 1; outer++)
    if (const char* scope = dwarf_diename(&found[outer])) name = str_format("{}::{}", scope, name);
  return name;
}

}  // namespace

std::optional<Dwarf_Die> innermost_function(const Scopes& scopes) {
  const auto found = std::find_if(scopes.rbegin(), scopes.rend(), is_function_entry);
  return found == scopes.rend() ? std::nullopt : std::optional{*found};
}

Dwarf_Die origin_of(Dwarf_Die function) {
  for (int steps = 0; steps < 8; steps++)
    function = referred_entry(function, DW_AT_abstract_origin).value_or(function);
  return function;
}

std::optional<uint64_t> entry_address(Dwarf_Die function) {
  Dwarf_Addr base = 0;
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  if (dwarf_entrypc(&function, &start) == 0 || dwarf_ranges(&function, 0, &base, &start, &end) > 0)
    return start;
  return std::nullopt;
}

Declaration declaration_of(Dwarf_Die function) {
  // dwarf_decl_file takes file 0, which DWARF 5 allows, for none.
  Dwarf_Attribute attribute;
  Dwarf_Word index = 0;
  Dwarf_Die unit;
  Dwarf_Files* files = nullptr;
  int line = 0;
  if (dwarf_formudata(dwarf_attr_integrate(&function, DW_AT_decl_file, &attribute), &index) != 0 ||
      !dwarf_cu_die(attribute.cu, &unit, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr) ||
      dwarf_getsrcfiles(&unit, &files, nullptr) != 0 || dwarf_decl_line(&function, &line) != 0)
    return {};
  return {source_path(unit, dwarf_filesrc(files, index, nullptr, nullptr)),
          static_cast<uint32_t>(line)};
}

std::vector<LineRow> line_rows(Dwarf_Die unit) {
  Dwarf_Lines* lines = nullptr;
  size_t count = 0;
  std::vector<LineRow> rows;
  if (dwarf_getsrclines(&unit, &lines, &count) != 0) return rows;
  for (size_t index = 0; index < count; index++) {
    Dwarf_Line* line = dwarf_onesrcline(lines, index);
    bool is_end = false;
    if (dwarf_lineendsequence(line, &is_end) != 0 || is_end) continue;
    LineRow& row = rows.emplace_back();
    int number = 0;
    int column = 0;
    dwarf_lineaddr(line, &row.address);
    dwarf_lineno(line, &number);
    dwarf_linecol(line, &column);
    dwarf_linebeginstatement(line, &row.is_statement);
    dwarf_lineprologueend(line, &row.ends_prologue);
    row.file = dwarf_linesrc(line, nullptr, nullptr) ?: "";
    row.line = number;
    row.column = column;
  }
  return rows;
}

std::string source_path(Dwarf_Die unit, const char* file) {
  const char* folder = inherited_string(unit, DW_AT_comp_dir);
  if (!file || *file == '/' || !folder) return file ? file : "";
  // libdw has put the folder in front of some names already.
  const std::string prefix = std::string{folder} + "/";
  return std::string_view{file}.starts_with(prefix) ? file : prefix + file;
}

CodeIndex::CodeIndex(std::shared_ptr<DwarfTypes> types) : types_(std::move(types)) {
  Dwarf_CU* unit = nullptr;
  Dwarf_Die die;
  uint8_t type = 0;
  while (dwarf_get_units(types_->dwarf().get(), unit, &unit, nullptr, &type, &die, nullptr) == 0) {
    has_split_units_ |= type == DW_UT_skeleton;
    if (type == DW_UT_compile || type == DW_UT_skeleton) units_.push_back(die);
  }
  functions_.resize(units_.size());
}

const std::vector<Dwarf_Die>& CodeIndex::functions_of(size_t unit) {
  if (!functions_[unit]) collect_functions(units_[unit], functions_[unit].emplace(), 0);
  return *functions_[unit];
}

Scopes CodeIndex::scopes_at(uint64_t address) {
  Scopes scopes;
  for (size_t unit = 0; unit < units_.size(); unit++) {
    if (dwarf_haspc(&units_[unit], address) <= 0) continue;
    scopes = {units_[unit]};
    for (Dwarf_Die function : functions_of(unit)) {
      if (dwarf_haspc(&function, address) <= 0) continue;
      scopes.push_back(function);
      descend_to(scopes, address);
      return scopes;
    }
  }
  return scopes;
}

void CodeIndex::for_each_inlined_call(const std::function<void(const Scopes&)>& visit) {
  for (size_t unit = 0; unit < units_.size(); unit++)
    for (const Dwarf_Die& function : functions_of(unit)) {
      Scopes scopes{units_[unit], function};
      visit_inlined_calls(scopes, visit);
    }
}

const std::string& CodeIndex::symbol_of(Dwarf_Die function) {
  Dwarf_Die origin = origin_of(function);
  const auto [found, is_new] = symbols_.try_emplace(origin.addr);
  if (!is_new) return found->second;
  const char* symbol = inherited_string(origin, DW_AT_linkage_name);
  if (!symbol) symbol = inherited_string(origin, DW_AT_MIPS_linkage_name);
  // Only a mangled linkage name is used, since a C library gives its functions internal ones.
  const bool is_mangled = symbol && symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
  return found->second = is_mangled ? symbol : qualified_name_of(origin);
}

}  // namespace libprof::inline v1
