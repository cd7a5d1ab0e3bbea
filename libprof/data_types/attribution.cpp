// From samples to the accesses that caused them.

#include <elf.h>

#include <algorithm>

#include "libprof/data_types/analyser.hpp"

namespace libprof::inline v1 {
namespace {

Access blame(const AccessAnalyser::Function& function, const Suspects& suspects) {
  if (suspects.instructions.empty()) return Access::untyped(UntypedReason::no_memory_operand);
  const std::vector<Access>& accesses = function.inferred->accesses;
  const Access& first = accesses[suspects.instructions[0]];
  const bool agree = std::all_of(suspects.instructions.begin(), suspects.instructions.end(),
                                 [&](uint32_t each) { return accesses[each] == first; });
  return agree && !suspects.doubtful ? first : Access::untyped(UntypedReason::unclear_cause);
}

}  // namespace

std::vector<Access> AccessAnalyser::attribute(std::span<const Hit> hits) {
  std::vector<Access> accesses(hits.size(), Access::untyped(UntypedReason::no_code));
  std::vector<std::pair<Function*, uint32_t>> places(hits.size());
  std::map<const Function*, std::vector<uint64_t>> samples;
  for (const auto& code : codes_) code->samples = 0;
  for (const Hit& hit : hits)
    if (hit.binary) code_of(*hit.binary).samples += hit.samples;
  for (size_t index = 0; index < hits.size(); index++) {
    const Hit& hit = hits[index];
    if (!hit.binary || !code_of(*hit.binary).disassembler) continue;
    Function* function = function_at(*hit.binary, hit.position);
    if (function && !function->has_debug_info && !*function->code->program) function = nullptr;
    if (!function) accesses[index].reason = UntypedReason::no_debug_info;
    const auto instruction =
        function ? function->flow.starting_at(*function->code->image->address_of(hit.position))
                 : std::nullopt;
    if (!instruction) continue;
    places[index] = {function, *instruction};
    std::vector<uint64_t>& counts = samples[function];
    counts.resize(function->flow.instructions().size());
    if (hit.skid == Skid::variable) counts[*instruction] += hit.samples;
  }
  std::vector<Suspects> suspects(hits.size());
  std::map<const Function*, std::vector<uint32_t>> wanted;
  for (size_t index = 0; index < hits.size(); index++) {
    const auto [function, instruction] = places[index];
    if (!function) continue;
    // arm64's watchpoints stop before the access.
    const bool is_exact = hits[index].skid == Skid::one_instruction &&
                          function->code->image->file().machine() == EM_AARCH64;
    suspects[index] = suspects_of(function->flow, instruction,
                                  is_exact ? Skid::none : hits[index].skid, samples[function]);
    for (const uint32_t suspect : suspects[index].instructions) wanted[function].push_back(suspect);
  }
  for (size_t index = 0; index < hits.size(); index++) {
    Function* function = places[index].first;
    if (!function) continue;
    if (const auto first_visit = wanted.extract(function)) infer(*function, first_visit.mapped());
    accesses[index] = blame(*function, suspects[index]);
  }
  return accesses;
}

}  // namespace libprof::inline v1
