#include "libprof/probe/markers.hpp"

#include <algorithm>
#include <array>

#include "libprof/base/fail.hpp"
#include "libprof/base/pattern.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

constexpr uint32_t marker_note_type = 3;

/// From an assembler's name for a register or its low part: "%eax", "%r8d", "%sil", "w3".
std::optional<std::string> operand_register(uint16_t machine, std::string_view name) {
  std::string found;
  if (machine == EM_AARCH64 && name == "sp") return "%sp";
  if (machine == EM_AARCH64 && (name.starts_with('x') || name.starts_with('w')))
    found = probe_register(machine, parse_integer<unsigned>(name.substr(1)).value_or(UINT32_MAX));
  for (unsigned number = 0; machine == EM_X86_64 && number < 16; number++) {
    const std::string whole = probe_register(machine, number);
    const std::string stem = whole.substr(1);
    const std::array<std::string, 4> names =
        number >= 8 ? std::array{whole, whole + "d", whole + "w", whole + "b"}
                    : std::array{"%r" + stem, "%e" + stem, whole,
                                 (number < 4 ? whole.substr(0, 2) : whole) + "l"};
    if (std::count(names.begin(), names.end(), name)) found = whole;
  }
  return found.empty() ? std::nullopt : std::optional{found};
}

std::optional<int64_t> operand_number(std::string_view text) {
  if (text.starts_with('#')) text.remove_prefix(1);
  if (const auto value = parse_integer<uint64_t>(text)) return static_cast<int64_t>(*value);
  return parse_integer<int64_t>(text);
}

/// "total", "total+8" or "8+total", before "(%rip)".
std::optional<FetchLocation> operand_symbol(const ProbedProgram& program, std::string_view text) {
  FetchLocation where{FetchLocation::Kind::address};
  for (const std::string_view term : split(text, '+')) {
    const auto number = operand_number(term);
    const auto value = number ? static_cast<uint64_t>(*number) : program.address_of(term);
    if (!value) return std::nullopt;
    where.offset = wrapping_sum(where.offset, *value);
  }
  return where;
}

std::optional<FetchLocation> locate_operand(const ProbedProgram& program, std::string_view text) {
  const uint16_t machine = program.machine();
  if (const auto name = operand_register(machine, text)) return FetchLocation{.base = *name};
  if (machine == EM_AARCH64 || text.starts_with('$'))
    if (const auto value = operand_number(text.substr(text.starts_with('$'))))
      return FetchLocation{.base = str_format("\\{}", *value)};

  std::string_view base;
  std::string_view displacement;
  if (text.starts_with('[') && text.ends_with(']')) {
    const auto parts = split(text.substr(1, text.size() - 2), ',');
    if (parts.empty() || parts.size() > 2) return std::nullopt;
    base = parts[0];
    displacement = parts.size() > 1 ? parts[1] : "";
  } else if (const size_t open = text.find('('); open != text.npos && text.ends_with(')')) {
    base = text.substr(open + 1, text.size() - open - 2);
    displacement = text.substr(0, open);
  }
  if (base == "%rip") return operand_symbol(program, displacement);
  const auto name = operand_register(machine, base);
  const auto offset = displacement.empty() ? 0 : operand_number(displacement);
  if (!name || !offset) return std::nullopt;
  return FetchLocation{FetchLocation::Kind::memory, *name, *offset};
}

/// "-4@%edi 8@[sp, 16]": arm64's have spaces in their brackets.
std::string_view take_operand(std::string_view& text) {
  size_t end = text.find(' ');
  if (text.find('[') < end) end = text.find(' ', text.find(']'));
  const std::string_view operand = text.substr(0, end);
  text = trim(text.substr(operand.size()));
  return operand;
}

/// The kernel raises a semaphore in the first writable mapping of its page of the file. lld and
/// mold let that page also end the segment that is only writable until it is relocated.
bool is_in_two_writable_mappings(const ElfFile& elf, uint64_t address) {
  const uint64_t page = elf.offset_of(address).value_or(0) / page_size();
  return std::any_of(elf.sections().begin(), elf.sections().end(), [&](const ElfSection& section) {
    const uint64_t last = section.size - 1;
    return (section.flags & SHF_WRITE) && section.type != SHT_NOBITS && section.size > 0 &&
           (section.offset + last) / page_size() == page &&
           (section.address + last) / page_size() < address / page_size();
  });
}

}  // namespace

std::vector<ProbeSite> all_markers(const ProbedProgram& program) {
  std::vector<ProbeSite> sites;
  const ElfFile* elf = program.is_kernel() ? nullptr : program.elf();
  if (!elf) return sites;
  const ElfSection* base = elf->find_section(".stapsdt.base");
  const auto padded = [](uint64_t size) { return (size + 3) & ~uint64_t{3}; };
  for (Cursor notes{elf->section(".note.stapsdt").bytes}; !notes.empty();) {
    const auto header = notes.read<Elf64_Nhdr>();
    notes.skip(padded(header.n_namesz));
    Cursor note{notes.take(padded(header.n_descsz))};
    const auto word = [&] { return elf->is_64_bit() ? note.u64() : note.u32(); };
    ProbeSite site{.address = word()};
    // Prelinking moves the sections, and leaves the notes as they were.
    const uint64_t noted_base = word();
    const uint64_t shift = base ? base->address - noted_base : 0;
    site.address += shift;
    if (const uint64_t semaphore = word()) site.semaphore = semaphore + shift;
    site.provider = note.c_string();
    site.function = note.c_string();
    site.operands = note.c_string();
    site.symbol = program.function_at(site.address);
    if (note.ok() && header.n_type == marker_note_type && program.has_code_at(site.address))
      sites.push_back(std::move(site));
  }
  return sites;
}

std::vector<ProbeSite> marker_sites(ProbedProgram& program, std::string_view name,
                                    Warnings& notes) {
  const size_t colon = name.find(':');
  const std::string_view provider = colon == name.npos ? "*" : name.substr(0, colon);
  std::vector<ProbeSite> sites;
  std::vector<std::string> known;
  for (ProbeSite& site : all_markers(program)) {
    known.push_back(str_format("{}:{}", site.provider, site.function));
    if (name_matches(provider, site.provider) &&
        name_matches(name.substr(colon + 1), site.function))
      sites.push_back(std::move(site));
  }
  if (std::any_of(sites.begin(), sites.end(), [&](const ProbeSite& site) {
        return site.semaphore && is_in_two_writable_mappings(*program.elf(), site.semaphore);
      }))
    notes.add(Warning::Kind::probe_incomplete,
              str_format("the kernel cannot raise the semaphore of '{}' in a process that starts "
                         "later, so there it "
                         "may never fire; attach to a running one, or link {} with -z "
                         "separate-loadable-segments",
                         printable(name), program.title()));
  if (!sites.empty()) return sites;
  if (known.empty())
    fail(std::errc::invalid_argument,
         "{} has no USDT markers; build it with <sys/sdt.h>, or probe a function", program.title());
  std::sort(known.begin(), known.end());
  known.erase(std::unique(known.begin(), known.end()), known.end());
  std::string advice = did_you_mean(name, known);
  known.resize(std::min<size_t>(known.size(), 8));
  if (advice.empty()) advice = "; among its markers are " + printable(join(known, ", "));
  fail(std::errc::invalid_argument, "{} has no marker '{}'{}", program.title(), printable(name),
       advice);
}

std::vector<ProbeVariable> marker_variables(const ProbedProgram& program, const ProbeSite& site) {
  std::vector<ProbeVariable> variables;
  for (std::string_view rest = trim(*site.operands); !rest.empty();) {
    const std::string_view operand = take_operand(rest);
    const size_t at = operand.find('@');
    // A floating-point operand's size ends in 'f'.
    const std::string_view size_text = operand.substr(0, std::min(at, operand.find('f')));
    const int size = at == operand.npos ? 8 : parse_integer<int8_t>(size_text).value_or(8);
    ProbeVariable& variable = variables.emplace_back(ProbeVariable{
        .name = str_format("arg{}", variables.size() + 1),
        .fetch_type = str_format("{}{}", size < 0 ? 's' : 'u', 8 * std::min(std::abs(size), 8)),
        .is_parameter = true});
    if (auto where = locate_operand(program, operand.substr(at + 1)))
      variable.location.pieces.push_back({.where = std::move(*where)});
    else
      variable.location.problem = "is an operand that probes cannot compute";
  }
  return variables;
}

}  // namespace libprof::inline v1
