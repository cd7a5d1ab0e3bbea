#include "libprof/probe/instructions.hpp"

#include <algorithm>

#include "libprof/instruction/instruction.hpp"
#include "libprof/probe/function_names.hpp"

namespace libprof::inline v1 {
namespace {

constexpr uint64_t most_function_size = uint64_t{16} << 20;

/// Calls `visit(instruction, is_return)` for each, and returns whether all of them were decoded.
template <class Visit>
bool decode_function(const ProbedProgram& program, const FunctionSymbol& function,
                     Visit&& visit) try {
  const auto offset =
      program.is_kernel() ? std::nullopt : program.elf()->offset_of(function.address);
  if (!offset || function.size == 0 || function.size > most_function_size) return false;
  std::vector<std::byte> code(function.size);
  program.elf()->read(*offset, code);
  const std::unique_ptr<Disassembler> disassembler = Disassembler::open(program.machine());
  for (size_t at = 0; at < code.size();) {
    const Bytes rest = Bytes{code}.subspan(at);
    const Instruction instruction = disassembler->decode(rest, function.address + at);
    const bool leaves = instruction.flow == Instruction::Flow::leave;
    const std::string text = leaves ? disassembler->text(rest, instruction.address, false) : "";
    const auto is = [&](std::string_view name) { return text.find(name) != std::string::npos; };
    if (leaves && !is("ret") && !is("ud2") && !is("int3") && !is("brk")) return false;
    visit(instruction, is("ret"));
    at += instruction.length;
  }
  return true;
} catch (const Error&) {
  return false;
}

/// A tail call comes after the frame is taken down, and a switch's jump mostly does not.
bool has_frame_at(const ProbedProgram& program, uint64_t entry, uint64_t address) {
  const auto first = program.frame_rule(entry);
  const auto here = program.frame_rule(address);
  return first && here && (first->base != here->base || first->offset != here->offset);
}

}  // namespace

std::optional<std::vector<uint64_t>> instruction_starts(const ProbedProgram& program,
                                                        const FunctionSymbol& function) {
  std::vector<uint64_t> starts;
  const auto add = [&](const Instruction& instruction, bool) {
    starts.push_back(instruction.address);
  };
  return decode_function(program, function, add) ? std::optional{starts} : std::nullopt;
}

std::optional<std::vector<uint64_t>> return_instructions(const ProbedProgram& program,
                                                         const FunctionSymbol& function) {
  using Flow = Instruction::Flow;
  std::vector<const FunctionSymbol*> parts{program.function_at(function.address)};
  std::vector<uint64_t> returns;
  bool jumps_away = !parts[0];
  const auto visit = [&](const Instruction& instruction, bool is_return) {
    if (is_return) returns.push_back(instruction.address);
    if (instruction.flow != Flow::jump && instruction.flow != Flow::branch) return;
    if (!instruction.target) {
      jumps_away |= !has_frame_at(program, function.address, instruction.address);
      return;
    }
    const FunctionSymbol* part = program.function_at(*instruction.target);
    if (std::count(parts.begin(), parts.end(), part))
      jumps_away |= *instruction.target == function.address;
    else if (part && is_function_fragment(part->name) &&
             function_name(part->name) == function_name(function.name))
      parts.push_back(part);
    else
      jumps_away = true;
  };
  for (size_t index = 0; index < parts.size() && !jumps_away; index++)
    if (!decode_function(program, *parts[index], visit)) return std::nullopt;
  return jumps_away || returns.empty() ? std::nullopt : std::optional{returns};
}

}  // namespace libprof::inline v1
