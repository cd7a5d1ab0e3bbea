#include "libprof/probe/sites.hpp"

#include <algorithm>
#include <set>

#include "libprof/base/fail.hpp"
#include "libprof/base/pattern.hpp"
#include "libprof/base/text.hpp"
#include "libprof/probe/function_names.hpp"
#include "libprof/probe/instructions.hpp"
#include "libprof/probe/lines.hpp"
#include "libprof/probe/markers.hpp"

namespace libprof::inline v1 {
namespace {

/// Up to the real function, without what is inlined at its very start.
Scopes outer_scopes(ProbedProgram& program, uint64_t address) {
  Scopes scopes = program.code() ? program.code()->scopes_at(address) : Scopes{};
  scopes.resize(std::min<size_t>(scopes.size(), 2));
  return scopes;
}

/// GCC may split a function and inline the second part again. That looks like a call of the
/// function by itself, from the place of its own name.
bool is_rejoined_part(const Scopes& scopes) {
  Dwarf_Die call = scopes.back();
  int line = 0;
  int column = 0;
  dwarf_decl_line(&call, &line);
  dwarf_decl_column(&call, &column);
  const auto caller = innermost_function({scopes.begin(), scopes.end() - 1});
  return origin_of(*caller).addr == origin_of(call).addr &&
         number_attribute(call, DW_AT_call_line).value_or(line) == static_cast<uint64_t>(line) &&
         number_attribute(call, DW_AT_call_column).value_or(column) ==
             static_cast<uint64_t>(column);
}

void add_inlined_entries(ProbedProgram& program, const FunctionPattern& pattern,
                         std::vector<ProbeSite>& sites) {
  CodeIndex& code = *program.code();
  // A function that was matched by its symbol, such as an alias or one overload, lends its name to
  // the inlined copies that have the same abstract origin.
  std::map<const void*, std::optional<std::string>> names;  // by origin
  for (const ProbeSite& site : sites)
    if (site.scopes.size() > 1) names[origin_of(site.scopes[1]).addr] = site.function;
  code.for_each_inlined_call([&](const Scopes& scopes) {
    Dwarf_Die call = scopes.back();
    const auto [name, is_new] = names.try_emplace(origin_of(call).addr);
    if (is_new && pattern.may_match(inherited_string(call, DW_AT_name) ?: "") &&
        pattern.matches(code.symbol_of(call)))
      name->second = function_name(code.symbol_of(call));
    const auto entry = name->second ? entry_address(call) : std::nullopt;
    if (entry && program.has_code_at(*entry) && !is_rejoined_part(scopes))
      sites.push_back({*entry, program.function_at(*entry), *name->second, scopes, true, true});
  });
}

[[noreturn]] void refuse_function(ProbedProgram& program, const ProbeRequest& request) {
  const std::string& typed = request.function;
  const std::string stem = typed.substr(0, typed.find('('));
  const FunctionPattern overloads{stem};
  std::set<std::string> close;
  std::vector<std::string> names;
  const auto consider = [&](std::string_view symbol) {
    names.push_back(function_name(symbol));
    if (close.size() >= 8) return;
    if (stem != typed && overloads.matches(symbol)) close.insert(function_name(symbol, true));
    if (names.back().ends_with("::" + stem)) close.insert(names.back());
  };
  for (const FunctionSymbol& symbol : program.functions()) consider(symbol.name);
  if (CodeIndex* code = program.code()) {
    std::set<const void*> seen;
    code->for_each_inlined_call([&](const Scopes& scopes) {
      if (seen.insert(origin_of(scopes.back()).addr).second)
        consider(code->symbol_of(scopes.back()));
    });
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());

  std::string advice = did_you_mean(stem, names);
  if (!close.empty())
    advice = str_format("; did you mean '{}'?",
                        printable(join(std::vector(close.begin(), close.end()), "' or '")));
  if (advice.empty() && !program.code())
    advice = "; it may be inlined or stripped, which takes the debug information to find";
  if (advice.empty() && stem.find('.') != std::string::npos)
    advice = "; a file needs a line, as in 'app.c:12'";
  fail(std::errc::invalid_argument, "{} has no function '{}'{}", program.title(), printable(typed),
       advice.empty() ? "; `ProbeFinder::functions` lists those that it has" : advice);
}

ProbeSite site_at_address(ProbedProgram& program, uint64_t address) {
  const FunctionSymbol* symbol = program.function_at(address);
  if (!program.has_code_at(address))
    fail(std::errc::invalid_argument, "{} has no code at {:#x}; give an address as nm prints it",
         program.title(), address);
  return {address, symbol, str_format("abs_{:x}", address),
          program.code() ? program.code()->scopes_at(address) : Scopes{},
          symbol && symbol->address == address};
}

void move_by_offset(ProbedProgram& program, const ProbeRequest& request, ProbeSite& site) {
  if (site.symbol && site.symbol->size && *request.offset >= site.symbol->size)
    fail(std::errc::invalid_argument, "'{}' lies past the function's {} bytes; give a lower offset",
         printable(request.point), site.symbol->size);
  site.address += *request.offset;
  site.at_entry = false;
  if (program.code()) site.scopes = program.code()->scopes_at(site.address);
}

/// Checks that the site is on an instruction boundary. The kernel checks this only for its own
/// code, and a probe inside an instruction corrupts the instruction.
void check_instruction(const ProbedProgram& program, const ProbeRequest& request,
                       const ProbeSite& site, Warnings& warnings) {
  if (program.is_kernel() || site.at_entry) return;
  const auto steps = site.symbol ? decode_flow(program, *site.symbol) : std::nullopt;
  if (!steps) {
    warnings.add(
        Warning::Kind::probe_incomplete,
        str_format("make sure with 'objdump -d' that an instruction starts at '{}': a probe inside "
                   "one corrupts the program",
                   printable(request.point)));
    return;
  }
  const uint64_t start =
      std::ranges::upper_bound(*steps, site.address, {}, &FlowStep::address)[-1].address;
  if (start != site.address)
    fail(std::errc::invalid_argument, "'{}' lies inside an instruction; that one starts at '{}'",
         printable(request.point), printable(ProbeSite{start, site.symbol}.description()));
}

/// Go moves and inspects its stacks, and dies on meeting the kernel's return address there.
void check_returns(const ProbedProgram& program) {
  if (program.elf() && program.elf()->find_section(".go.buildinfo"))
    fail(
        std::errc::not_supported,
        "{} is a Go program, which a probe on a return would crash; probe the function's last line",
        program.title());
}

std::vector<ProbeSite> function_sites(ProbedProgram& program, const ProbeRequest& request,
                                      Warnings& warnings) {
  if (request.at_return) check_returns(program);
  if (request.function.starts_with("0x"))
    if (const auto address = parse_integer<uint64_t>(request.function)) {
      const ProbeSite site = site_at_address(program, *address + request.offset.value_or(0));
      check_instruction(program, request, site, warnings);
      return {site};
    }

  std::vector<ProbeSite> sites =
      function_entries(program, request, program.options().inlined_copies);
  if (program.code() && program.code()->has_split_units())
    warnings.add(Warning::Kind::probe_incomplete,
                 str_format("{} has split debug information, so inlined copies are not found",
                            program.title()));
  if (!request.at_return && !request.offset.value_or(0)) return sites;
  const size_t inlined =
      std::erase_if(sites, [](const ProbeSite& site) { return site.is_inlined; });
  if (sites.empty())
    fail(std::errc::invalid_argument,
         "'{}' is inlined wherever it is called, so it has no {}; probe one of its lines, or "
         "declare it noinline",
         printable(request.function), request.at_return ? "return" : "offsets");
  if (inlined && request.at_return)
    warnings.add(
        Warning::Kind::probe_incomplete,
        str_format("'{}' is also inlined in {} {}, where it has no return to probe",
                   printable(request.function), inlined, inlined == 1 ? "place" : "places"),
        inlined);
  if (!request.offset) return sites;
  for (ProbeSite& site : sites) {
    move_by_offset(program, request, site);
    check_instruction(program, request, site, warnings);
  }
  return sites;
}

}  // namespace

std::string ProbeSite::description() const {
  if (!symbol) return str_format("{:#x}", address);
  return str_format("{}+{}", function_name(symbol->name, true), address - symbol->address);
}

bool is_source_named(std::string_view path, std::string_view typed) {
  while (typed.starts_with("./") || typed.starts_with("../"))
    typed.remove_prefix(typed.find('/') + 1);
  return path.ends_with(typed) &&
         (path.size() == typed.size() || path[path.size() - typed.size() - 1] == '/');
}

std::vector<ProbeSite> function_entries(ProbedProgram& program, const ProbeRequest& request,
                                        bool inlined_copies) {
  const FunctionPattern pattern{request.function};
  std::vector<ProbeSite> sites;
  bool met_ifunc = false;
  for (const FunctionSymbol& symbol : program.functions()) {
    if (!pattern.matches(symbol.name)) continue;
    met_ifunc |= symbol.is_ifunc;
    if (!symbol.is_ifunc)
      sites.push_back({symbol.address, &symbol, function_name(symbol.name),
                       outer_scopes(program, symbol.address), true});
  }
  if (met_ifunc && !pattern.is_glob())
    fail(std::errc::invalid_argument,
         "'{0}' only chooses one of several versions when a program starts; probe those, which "
         "`ProbeFinder::functions` lists for '*{0}*'",
         printable(request.function));
  if (inlined_copies && program.code()) add_inlined_entries(program, pattern, sites);
  if (sites.empty()) refuse_function(program, request);
  if (request.file.empty()) return sites;

  program.code_for("a function's file");
  std::erase_if(sites, [&](const ProbeSite& site) {
    const auto function = innermost_function(site.scopes);
    return !function || !is_source_named(declaration_of(*function).file, request.file);
  });
  if (sites.empty())
    fail(std::errc::invalid_argument,
         "'{}' is not defined in a file named '{}'; leave the file out",
         printable(request.function), printable(request.file));
  return sites;
}

ProbeSite after_prologue(ProbedProgram& program, ProbeSite entry) {
  std::optional<uint64_t> end;
  for (const LineRow& row : line_rows(entry.scopes.at(0))) {
    if (row.address <= entry.address || dwarf_haspc(&entry.scopes.at(1), row.address) <= 0)
      continue;
    // Only Clang marks the end. GCC's second statement starts there.
    if (row.ends_prologue || (row.is_statement && !end)) end = row.address;
    if (row.ends_prologue) break;
  }
  entry.address = end.value_or(entry.address);
  entry.symbol = program.function_at(entry.address);
  entry.at_entry = false;
  return entry;
}

std::vector<ProbeSite> find_sites(ProbedProgram& program, const ProbeRequest& request,
                                  Warnings& warnings) {
  const bool has_lines =
      !request.line_pattern.empty() || request.line.value_or(0) > 0 || request.function.empty();
  std::vector<ProbeSite> sites = !request.marker.empty()
                                     ? marker_sites(program, request.marker, warnings)
                                 : has_lines ? line_sites(program, request, warnings)
                                             : function_sites(program, request, warnings);
  // Aliases share an address, and so do the copies of a function that each unit describes.
  const auto key = [&](const ProbeSite& site) {
    return std::pair{site.address, site.address ? nullptr : site.symbol};
  };
  const bool by_function = FunctionPattern{request.function}.is_glob() && request.event.empty();
  std::stable_sort(sites.begin(), sites.end(),
                   [&](const ProbeSite& a, const ProbeSite& b) { return key(a) < key(b); });
  sites.erase(std::unique(sites.begin(), sites.end(),
                          [&](const ProbeSite& a, const ProbeSite& b) {
                            return key(a) == key(b) &&
                                   (!by_function || !b.is_inlined || a.function == b.function);
                          }),
              sites.end());
  if (sites.size() > program.options().max_places)
    fail(std::errc::value_too_large,
         "'{}' is in {} places, and the limit is {}; narrow it, or see "
         "`ProbeOptions::inlined_copies` and `ProbeOptions::max_places`",
         printable(request.point), sites.size(), program.options().max_places);
  return sites;
}

}  // namespace libprof::inline v1
