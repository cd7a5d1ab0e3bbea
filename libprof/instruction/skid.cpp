#include "libprof/instruction/skid.hpp"

#include <algorithm>

namespace libprof::inline v1 {
namespace {

/// One predecessor block through which control reaches a sampled instruction.
struct Approach {
  /// The memory access that retires just before the sampled instruction on this path.
  std::optional<uint32_t> access;
  /// The highest sample count in the block among instructions that do not follow a memory access.
  /// It estimates how many samples an instruction on this path gets without a stall.
  uint64_t pace = 0;
  /// All the samples of its block.
  uint64_t samples = 0;
};

/// The last memory access to retire before `end`, which follows `block` or is in it. If `samples`
/// is given and almost none land on a branch, the branch is taken to be macro-fused with the
/// comparison before it.
std::optional<uint32_t> access_before(const ControlFlow& flow, const ControlFlow::Block& block,
                                      uint32_t end, uint32_t sampled,
                                      std::span<const uint64_t> samples) {
  if (end == block.first) return std::nullopt;
  const Instruction& last = flow.instructions()[end - 1];
  if (!samples.empty() && last.flow == Instruction::Flow::branch && end - 1 > block.first &&
      samples[end - 1] * 16 <= samples[sampled])
    if (const Instruction& test = flow.instructions()[end - 2]; test.fuses && test.memory)
      return end - 2;
  // After a call, what ran last is in another function.
  if (!last.memory || last.flow == Instruction::Flow::call) return std::nullopt;
  return end - 1;
}

Approach approach_from(const ControlFlow& flow, const ControlFlow::Block& block, uint32_t sampled,
                       bool fuses, std::span<const uint64_t> samples) {
  Approach approach{access_before(flow, block, block.end, sampled,
                                  fuses ? samples : std::span<const uint64_t>{})};
  for (uint32_t index = block.first; index < block.end; index++) {
    if (index == sampled) continue;
    approach.samples += samples[index];
    if (index > block.first && !flow.instructions()[index - 1].memory)
      approach.pace = std::max(approach.pace, samples[index]);
  }
  return approach;
}

}  // namespace

Suspects suspects_of(const ControlFlow& flow, uint32_t instruction, Skid skid,
                     std::span<const uint64_t> samples) {
  const auto one = [](std::optional<uint32_t> access) {
    return access ? Suspects{{*access}} : Suspects{};
  };
  const Instruction& sampled = flow.instructions()[instruction];
  if (skid == Skid::instruction_fetch) return {};
  // An interrupt leaves a string instruction unfinished.
  if (skid == Skid::none || (sampled.memory && sampled.memory->count != no_register))
    return one(sampled.memory ? std::optional{instruction} : std::nullopt);
  const bool skids = skid == Skid::variable;
  const ControlFlow::Block& block = flow.blocks()[flow.block_of(instruction)];
  if (instruction > block.first)
    return one(access_before(flow, block, instruction, instruction, {}));

  std::vector<Approach> accesses;
  uint64_t pace = 0;
  for (const uint32_t before : block.predecessors) {
    const Approach approach =
        approach_from(flow, flow.blocks()[before], instruction, skids, samples);
    if (approach.access)
      accesses.push_back(approach);
    else
      pace += approach.pace;
  }
  if (skids && std::any_of(accesses.begin(), accesses.end(), [](auto way) { return way.samples; }))
    std::erase_if(accesses, [](const Approach& way) { return way.samples == 0; });
  // Even without a stall, a path contributes about as many samples here as each of its own
  // instructions has. The accesses are blamed with confidence only well above that level.
  constexpr uint64_t margin = 4;
  Suspects suspects{.doubtful = skids && !accesses.empty() && pace * margin > samples[instruction]};
  for (const Approach& way : accesses) suspects.instructions.push_back(*way.access);
  return suspects;
}

}  // namespace libprof::inline v1
