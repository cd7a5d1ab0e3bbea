#include "libprof/probe/instructions.hpp"

#include <elf.h>

#include <algorithm>

#include "libprof/instruction/instruction.hpp"
#include "libprof/probe/function_names.hpp"

namespace libprof::inline v1 {
namespace {

constexpr uint64_t most_function_size = uint64_t{16} << 20;
constexpr size_t most_tail_callees = 32;

FlowStep::Kind kind_of_step(Disassembler& disassembler, const Instruction& instruction,
                            Bytes code) {
  using Flow = Instruction::Flow;
  using enum FlowStep::Kind;
  if (instruction.flow == Flow::next) return plain;
  if (instruction.flow == Flow::call) return call;
  if (instruction.flow == Flow::branch) return branch;
  if (instruction.flow == Flow::jump) return jump;
  const std::string text = disassembler.text(code, instruction.address, false);
  if (text.find("ret") != std::string::npos) return returns;
  for (const char* name : {"ud2", "int3", "hlt", "brk", "udf"})
    if (text.find(name) != std::string::npos) return trap;
  throw Error(std::errc::bad_message, text);
}

bool has_risky_prefix(uint16_t machine, std::byte first) {
  constexpr std::string_view prefixes = "\x26\x2e\x36\x3e\x62\x66\xc4\xc5\xcc\xf0";
  return machine == EM_X86_64 && prefixes.find(static_cast<char>(first)) != prefixes.npos;
}

/// A tail call comes after the frame is taken down, and a switch's jump mostly does not.
bool has_frame_at(const ProbedProgram& program, uint64_t entry, uint64_t address) {
  const auto first = program.frame_rule(entry);
  const auto here = program.frame_rule(address);
  return first && here && (first->base != here->base || first->offset != here->offset);
}

}  // namespace

std::optional<std::vector<FlowStep>> decode_flow(const ProbedProgram& program,
                                                 const FunctionSymbol& function) try {
  const auto offset =
      program.is_kernel() ? std::nullopt : program.elf()->offset_of(function.address);
  if (!offset || function.size == 0 || function.size > most_function_size) return std::nullopt;
  std::vector<std::byte> code(function.size);
  program.elf()->read(*offset, code);
  const std::unique_ptr<Disassembler> disassembler = Disassembler::open(program.machine());
  std::vector<FlowStep> steps;
  for (size_t at = 0; at < code.size();) {
    const Bytes rest = Bytes{code}.subspan(at);
    const Instruction instruction = disassembler->decode(rest, function.address + at);
    steps.push_back({instruction.address, instruction.end(),
                     kind_of_step(*disassembler, instruction, rest), instruction.target,
                     !has_risky_prefix(program.machine(), rest[0]), instruction.is_padding});
    at += instruction.length;
  }
  return steps;
} catch (const Error&) {
  return std::nullopt;
}

FunctionExits exits_of(const ProbedProgram& program, const FunctionSymbol& function) {
  using enum FlowStep::Kind;
  FunctionExits exits;
  std::vector<const FunctionSymbol*> parts{program.function_at(function.address)};
  for (size_t index = 0; index < parts.size(); index++) {
    const FunctionSymbol* part = parts[index];
    const auto steps =
        part && index <= most_tail_callees ? decode_flow(program, *part) : std::nullopt;
    if (!steps) {
      exits.complete = false;
      continue;
    }
    const bool is_own = index == 0 || (is_function_fragment(part->name) &&
                                       function_name(part->name) == function_name(function.name));
    for (const FlowStep& step : *steps) {
      if (step.kind == returns) exits.returns.insert(step.address);
      if (step.kind != jump && step.kind != branch) continue;
      if (!step.target)
        exits.complete &= has_frame_at(program, function.address, step.address);
      else if (*step.target == function.address)
        (is_own ? exits.loops : exits.reentries).insert(step.address);
      else if (const FunctionSymbol* next = program.function_at(*step.target);
               std::find(parts.begin(), parts.end(), next) == parts.end())
        parts.push_back(next);
    }
  }
  return exits;
}

std::map<uint64_t, std::set<uint64_t>> return_sites(const ProbedProgram& program,
                                                    const std::set<uint64_t>& functions) try {
  if (functions.empty()) return {};
  const std::unique_ptr<Disassembler> disassembler = Disassembler::open(program.machine());
  // Searching by bytes is quick but also finds what only looks like a call, so those get decoded.
  std::set<const FunctionSymbol*> callers;
  for (const ElfSection& section : program.elf()->sections())
    if (section.flags & SHF_EXECINSTR)
      disassembler->find_calls(program.elf()->contents(section), section.address,
                               [&](uint64_t address, uint64_t target) {
                                 if (functions.contains(target))
                                   callers.insert(program.function_at(address));
                               });
  std::map<uint64_t, std::set<uint64_t>> sites;
  for (const FunctionSymbol* caller : callers)
    if (const auto steps = caller ? decode_flow(program, *caller) : std::nullopt)
      for (size_t index = 1; index < steps->size(); index++)
        if (const FlowStep& call = (*steps)[index - 1];
            call.kind == FlowStep::Kind::call && call.target && functions.contains(*call.target) &&
            (*steps)[index].is_safe_to_probe)
          sites[*call.target].insert(call.end);
  return sites;
} catch (const Error&) {
  return {};
}

}  // namespace libprof::inline v1
