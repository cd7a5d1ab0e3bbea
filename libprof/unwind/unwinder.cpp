#include "libprof/unwind/unwinder.hpp"

#include "libprof/unwind/walk.hpp"

namespace libprof::inline v1 {
namespace {

RegisterFile by_dwarf_number(const Registers& sampled, const UnwindArchitecture& architecture) {
  RegisterFile file;
  uint64_t mask = sampled.mask;
  for (const uint64_t value : sampled.values) {
    const size_t bit = std::countr_zero(mask);
    if (bit >= architecture.sampled.size()) break;
    if (architecture.sampled[bit] != UnwindArchitecture::no_register)
      file.set(architecture.sampled[bit], value);
    mask &= mask - 1;
  }
  return file;
}

}  // namespace

struct Unwinder::State {
  explicit State(UnwindMachine machine) : architecture(architecture_of(machine)) {}

  const UnwindArchitecture& architecture;
  RuleCache rules{architecture};
  std::vector<SkippedFrame> skipped;
};

Unwinder::Unwinder(UnwindMachine machine) : state_(std::make_unique<State>(machine)) {}
Unwinder::Unwinder(Unwinder&&) noexcept = default;
Unwinder& Unwinder::operator=(Unwinder&&) noexcept = default;
Unwinder::~Unwinder() = default;

UnwindEnd Unwinder::unwind(const Registers& registers, const UserStack& stack, CodeMap& code,
                           size_t max_frames, std::vector<UnwoundFrame>& frames) {
  frames.clear();
  if (registers.abi == PERF_SAMPLE_REGS_ABI_NONE) return UnwindEnd::entry_point;
  const UnwindArchitecture& architecture = state_->architecture;
  const RegisterFile file = by_dwarf_number(registers, architecture);
  const auto pc = file.get(architecture.pc);
  if (registers.abi != PERF_SAMPLE_REGS_ABI_64 || !pc || !file.get(architecture.sp)) {
    if (pc && max_frames > 0) frames.push_back({*pc});
    return UnwindEnd::no_information;
  }
  Walk walk{architecture, state_->rules, state_->skipped, file, stack, code};
  return walk.run(max_frames, frames);
}

}  // namespace libprof::inline v1
