#include "libprof/probe/lines.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/pattern.hpp"
#include "libprof/base/text.hpp"
#include "libprof/probe/function_names.hpp"

namespace libprof::inline v0 {
namespace {

constexpr size_t most_source_size = size_t{64} << 20;

/// Where a line's code starts, in one unit.
struct Statement {
  LineRow row;
  /// Whether its unit marks each statement once for every copy of it, as optimising GCC does.
  /// Others mark every return to a line.
  bool marks_copies = false;
};

/// The statements of a file or of one function in it, by line.
struct SourceCode {
  std::string path;
  std::string function;
  uint32_t first_line = 0;
  std::map<uint32_t, std::vector<Statement>> lines;
};

bool marks_each_copy(Dwarf_Die unit, const std::vector<LineRow>& rows) {
  return std::string_view{inherited_string(unit, DW_AT_producer) ?: ""}.starts_with("GNU") &&
         std::any_of(rows.begin(), rows.end(),
                     [](const LineRow& row) { return !row.is_statement; });
}

std::vector<std::string> source_files_of(Dwarf_Die unit) {
  Dwarf_Files* files = nullptr;
  size_t count = 0;
  std::vector<std::string> paths;
  if (dwarf_getsrcfiles(&unit, &files, &count) != 0) return paths;
  for (size_t index = 0; index < count; index++)
    paths.push_back(source_path(unit, dwarf_filesrc(files, index, nullptr, nullptr)));
  return paths;
}

/// `take` gets each statement in a file of that name, with the file's path.
template <class Take>
void for_each_statement(ProbedProgram& program, Dwarf_Die unit, std::string_view file,
                        Take&& take) {
  const std::vector<LineRow> rows = line_rows(unit);
  const bool marks_copies = marks_each_copy(unit, rows);
  const char* last_file = nullptr;
  std::string path;
  for (const LineRow& row : rows) {
    if (!row.is_statement || row.line == 0) continue;
    if (std::exchange(last_file, row.file) != row.file) path = source_path(unit, row.file);
    if (is_source_named(path, file) && program.has_code_at(row.address))
      take(path, Statement{row, marks_copies});
  }
}

SourceCode code_of_file(ProbedProgram& program, const std::string& file) {
  SourceCode source;
  std::set<std::string> names;
  std::set<std::string> paths;
  for (const Dwarf_Die& unit : program.code_for("a line").units()) {
    bool has_it = false;
    for (const std::string& path : source_files_of(unit)) {
      has_it |= is_source_named(path, file);
      names.insert(path.substr(path.rfind('/') + 1));
    }
    if (!has_it) continue;
    for_each_statement(program, unit, file, [&](const std::string& path, Statement statement) {
      if (path != source.path) paths.insert(real_path(source.path = path).value_or(path));
      source.lines[statement.row.line].push_back(statement);
    });
  }
  if (paths.size() > 1)
    fail(std::errc::invalid_argument, "'{}' may be {} or {}; write more of its path",
         printable(file), printable(*paths.begin()), printable(*paths.rbegin()));
  if (paths.empty()) {
    const std::string advice =
        did_you_mean(file.substr(file.rfind('/') + 1), std::vector(names.begin(), names.end()));
    fail(std::errc::invalid_argument, "{} has no code from a file '{}'{}", program.title(),
         printable(file), advice.empty() ? "; check that it was compiled with -g" : advice);
  }
  return source;
}

/// GCC may mark a statement at the address just after an inlined copy's last instruction.
bool reaches(Dwarf_Die function, uint64_t address, bool is_inlined) {
  return dwarf_haspc(&function, address) > 0 ||
         (is_inlined &&
          (dwarf_haspc(&function, address - 1) > 0 || entry_address(function) == address));
}

/// The line of the next function in the file that has code, which ends the one before.
uint32_t line_after(ProbedProgram& program, const SourceCode& source) {
  for (const auto& [line, statements] : source.lines)
    for (const Statement& statement : statements)
      for (const Dwarf_Die& scope : program.code()->scopes_at(statement.row.address)) {
        if (!is_function_entry(scope)) continue;
        const Declaration other = declaration_of(scope);
        const std::string name = function_name(program.code()->symbol_of(scope));
        const bool is_local = name.find("operator()") != std::string::npos;
        if (other.file == source.path && other.line > source.first_line && other.line <= line &&
            !is_local)
          return other.line;
      }
  return UINT32_MAX;
}

SourceCode code_of_function(ProbedProgram& program, const ProbeRequest& request) {
  program.code_for("a line");
  SourceCode source{.function = request.function};
  std::map<const void*, std::vector<ProbeSite>> by_unit;
  for (ProbeSite& entry : function_entries(program, request, program.options().inlined_copies)) {
    const auto function = innermost_function(entry.scopes);
    const Declaration declared = function ? declaration_of(*function) : Declaration{};
    if (declared.file.empty()) continue;
    if (source.first_line && source.first_line != declared.line)
      fail(std::errc::invalid_argument,
           "'{}' is defined at {}:{} and at {}:{}; add its parameters or '@FILE', or name the "
           "file's line",
           printable(request.function), printable(source.path), source.first_line,
           printable(declared.file), declared.line);
    source.path = declared.file;
    source.first_line = declared.line;
    by_unit[entry.scopes[0].addr].push_back(std::move(entry));
  }
  if (by_unit.empty())
    fail(std::errc::not_supported, "the debug information of {} has no lines of '{}'; {}",
         program.title(), printable(request.function),
         program.code()->has_split_units() ? "it is split, so name a file's line"
                                           : "compile its file with -g");
  const std::string name = source.path.substr(source.path.rfind('/') + 1);
  for (const auto& in_unit : by_unit) {
    const std::vector<ProbeSite>& copies = in_unit.second;
    for_each_statement(program, copies[0].scopes[0], name, [&](const auto&, Statement statement) {
      if (statement.row.line >= source.first_line &&
          std::any_of(copies.begin(), copies.end(), [&](const ProbeSite& copy) {
            return reaches(copy.scopes.back(), statement.row.address, copy.is_inlined);
          }))
        source.lines[statement.row.line].push_back(statement);
    });
  }
  source.lines.erase(source.lines.lower_bound(line_after(program, source)), source.lines.end());
  return source;
}

SourceCode code_of(ProbedProgram& program, const ProbeRequest& request) {
  return request.function.empty() ? code_of_file(program, request.file)
                                  : code_of_function(program, request);
}

/// Unlike `split`, it keeps blank lines and indentation. The first is line 0, and empty.
std::vector<std::string> read_source(const std::string& path) {
  const auto text = read_file(path, most_source_size);
  if (!text) fail_errno(errno, "cannot read the source {}", printable(path));
  std::vector<std::string> lines(2);
  for (const char c : *text)
    if (c == '\n')
      lines.emplace_back();
    else if (c != '\r')
      lines.back() += c;
  if (lines.back().empty()) lines.pop_back();
  return lines;
}

/// The first instruction of a line may belong to a call that is inlined into it.
Scopes scopes_of_line(CodeIndex& code, const LineRow& row, const std::string& path) {
  Scopes scopes = code.scopes_at(row.address);
  size_t owner = 0;
  uint32_t nearest = 0;
  for (size_t index = 1; index < scopes.size(); index++) {
    if (!is_function_entry(scopes[index])) continue;
    const Declaration declared = declaration_of(scopes[index]);
    if (!is_source_named(declared.file, path.substr(path.rfind('/') + 1)) ||
        declared.line > row.line || declared.line < nearest)
      continue;
    owner = index;
    nearest = declared.line;
  }
  if (owner)
    scopes.erase(std::find_if(scopes.begin() + owner + 1, scopes.end(), is_function_entry),
                 scopes.end());
  return scopes;
}

/// A line that runs once must be hit once. So only its first statement counts, in each copy of it.
void add_line(ProbedProgram& program, const SourceCode& source, uint32_t line,
              std::vector<ProbeSite>& sites) {
  struct Candidate {
    const Statement* statement;
    Scopes scopes;
  };
  std::map<const void*, std::vector<Candidate>> by_function;
  for (const Statement& statement : source.lines.at(line)) {
    const uint64_t address = statement.row.address;
    Scopes scopes = scopes_of_line(*program.code(), statement.row, source.path);
    const auto function = innermost_function(scopes);
    const void* key = function && !statement.marks_copies ? function->addr
                      : scopes.size() > 1                 ? scopes[1].addr
                                                          : program.function_at(address);
    by_function[key].push_back({&statement, std::move(scopes)});
  }
  for (auto& [key, candidates] : by_function) {
    uint32_t first_column = UINT32_MAX;
    for (const Candidate& each : candidates)
      first_column = std::min(first_column, each.statement->row.column);
    for (auto& [statement, scopes] : candidates) {
      if (statement->marks_copies && statement->row.column != first_column) continue;
      const uint64_t address = statement->row.address;
      const FunctionSymbol* symbol = program.function_at(address);
      const auto function = innermost_function(scopes);
      const std::string_view name = function ? program.code()->symbol_of(*function)
                                    : symbol ? symbol->name
                                             : "line";
      sites.push_back({address, symbol, function_name(name), std::move(scopes),
                       symbol && symbol->address == address});
      if (!statement->marks_copies) break;
    }
  }
}

[[noreturn]] void refuse_line(const ProbeRequest& request, const SourceCode& source,
                              uint32_t line) {
  const std::string& name = request.function.empty() ? request.file : request.function;
  std::vector<std::string> nearest;
  const auto after = source.lines.lower_bound(line);
  const auto offer = [&](uint32_t other) {
    nearest.push_back(str_format("'{}:{}'", printable(name), other - source.first_line));
  };
  if (after != source.lines.begin()) offer(std::prev(after)->first);
  if (after != source.lines.end()) offer(after->first);
  fail(std::errc::invalid_argument, "line {} of {} has no code{}; {}", line, printable(source.path),
       request.function.empty() ? "" : " in '" + printable(name) + "'",
       nearest.empty() ? "'libprof-probe -L' shows those that have"
                       : "try " + join(nearest, " or "));
}

/// The "+COUNT" or "-LAST" after ":FIRST".
struct RangeEnd {
  size_t position = std::string_view::npos;
  char sign = 0;
  uint32_t number = 0;
};

RangeEnd end_of_range(std::string_view range) {
  const size_t colon = range.rfind(':');
  const size_t sign = range.find_first_of("+-", colon);
  if (sign == range.npos || !parse_integer<uint32_t>(range.substr(colon + 1, sign - colon - 1)))
    return {};
  const auto number = parse_integer<uint32_t>(range.substr(sign + 1));
  return number ? RangeEnd{sign, range[sign], *number} : RangeEnd{};
}

}  // namespace

std::vector<ProbeSite> line_sites(ProbedProgram& program, const ProbeRequest& request) {
  const SourceCode source = code_of(program, request);
  std::vector<ProbeSite> sites;
  if (request.line) {
    const uint32_t line =
        std::min<uint64_t>(uint64_t{source.first_line} + *request.line, UINT32_MAX);
    if (!source.lines.contains(line)) refuse_line(request, source, line);
    add_line(program, source, line, sites);
    return sites;
  }
  std::vector<std::string> texts = read_source(source.path);
  for (const auto& [line, statements] : source.lines) {
    if (line >= texts.size()) break;
    std::erase_if(texts[line], [](char c) { return c == ' ' || c == '\t'; });
    if (fnmatch(request.line_pattern.c_str(), texts[line].c_str(), 0) == 0)
      add_line(program, source, line, sites);
  }
  if (sites.empty())
    fail(
        std::errc::invalid_argument,
        "no line with code matches '{}' in {}; the pattern is for the whole line, so end it in '*'",
        printable(request.point), printable(source.path));
  return sites;
}

ProbeLines list_lines(ProbedProgram& program, std::string_view range) {
  range = trim(range);
  const RangeEnd last = end_of_range(range);
  ProbeRequest request = parse_probe_request(range.substr(0, last.position));
  if (request.file.empty() && request.function.find_first_of("./") != std::string::npos)
    request.file = std::exchange(request.function, {});
  if (!request.marker.empty() || request.offset || request.at_return ||
      !request.line_pattern.empty() || !request.arguments.empty())
    fail(std::errc::invalid_argument,
         "'{}' is not a range of lines, such as 'parse', 'parse:3+10' or 'app.c:20-40'",
         printable(range));

  const SourceCode source = code_of(program, request);
  const std::vector<std::string> texts = read_source(source.path);
  const uint64_t first =
      std::max<uint64_t>(uint64_t{source.first_line} + request.line.value_or(0), 1);
  uint64_t end = texts.size();
  if (!source.function.empty() && !source.lines.empty()) {
    // The closing brace may have no code.
    end = source.lines.rbegin()->first;
    while (end < texts.size() && !texts[end].starts_with('}') &&
           end < source.lines.rbegin()->first + 3U)
      end++;
    end = end < texts.size() && texts[end].starts_with('}') ? end + 1
                                                            : source.lines.rbegin()->first + 1;
  }
  if (last.sign == '+') end = first + last.number;
  if (last.sign == '-') end = uint64_t{source.first_line} + last.number + 1;
  ProbeLines listing{source.function, source.path};
  for (uint64_t line = first; line < std::min<uint64_t>(end, texts.size()); line++)
    listing.lines.push_back({static_cast<uint32_t>(line - source.first_line),
                             line == source.first_line || source.lines.contains(line),
                             texts[line]});
  if (listing.lines.empty())
    fail(std::errc::invalid_argument, "'{}' has no lines; {} has {}", printable(range),
         printable(source.path), texts.size() - 1);
  return listing;
}

std::string describe_address(ProbedProgram& program, uint64_t address, bool at_return) {
  const FunctionSymbol* symbol = program.function_at(address);
  if (!symbol) return str_format("{:#x}{}", address, at_return ? "%return" : "");
  std::string text = function_name(symbol->name);
  Scopes scopes = program.code() ? program.code()->scopes_at(address) : Scopes{};
  const Declaration declared = scopes.size() > 1 ? declaration_of(scopes[1]) : Declaration{};
  std::optional<uint32_t> line;
  if (!declared.file.empty() && address != symbol->address)
    for (const LineRow& row : line_rows(scopes[0]))
      if (row.address == address && row.is_statement && row.line > declared.line &&
          source_path(scopes[0], row.file) == declared.file)
        line = row.line - declared.line;
  if (line)
    str_append(text, ":{}", *line);
  else if (address != symbol->address)
    str_append(text, "+{}", address - symbol->address);
  if (at_return) text += "%return";
  return declared.file.empty() ? text : text + "@" + declared.file;
}

}  // namespace libprof::inline v0
