// The self-tests' known answers, against what the CPU does when it is stepped through the programs.

#include "libprof/check/known_programs.hpp"

#include <elf.h>
#include <gmock/gmock.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "test/support/fixtures.hpp"

namespace libprof::test {
namespace {

/// The offsets of the instructions that `work` executes in these bytes of code, in their order.
std::vector<uint64_t> step_through(uint64_t start, uint64_t size, void (*work)()) {
  const pid_t child = fork();
  if (child == 0) {
    if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && raise(SIGSTOP) == 0) work();
    __builtin_trap();
  }
  std::vector<uint64_t> offsets;
  int status = 0;
  while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
    user_regs_struct registers{};
    iovec place{&registers, sizeof registers};
    ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &place);
#ifdef __aarch64__
    const uint64_t offset = registers.pc - start;
#else
    const uint64_t offset = registers.rip - start;
#endif
    if (offset < size) offsets.push_back(offset);
    if (offset >= size && !offsets.empty())
      kill(child, SIGKILL);
    else
      ptrace(PTRACE_SINGLESTEP, child, 0, 0);
  }
  return offsets;
}

TEST(KnownPrograms, ALoopHasItsStatedLength) {
  const auto a = step_through(address_of(libprof_loop_a), loop_size, [] { libprof_loop_a(2); });
  REQUIRE(!a.empty(), "ptrace is not allowed");
  EXPECT_EQ(a.size(), 2 * instructions_in_a_turn);
  EXPECT_EQ(step_through(address_of(libprof_loop_b), loop_size, [] { libprof_loop_b(2); }), a);
}

TEST(KnownPrograms, EachBlockEndsInABranchToTheNext) {
  constexpr uint64_t last_branch = (jump_blocks - 1) * jump_block_size + jump_offset;
  const auto offsets =
      step_through(address_of(libprof_jumps), last_branch + 1, [] { libprof_jumps(2); });
  REQUIRE(!offsets.empty(), "ptrace is not allowed");
  std::vector<std::pair<uint64_t, uint64_t>> taken, stated;
  for (size_t i = 1; i < offsets.size(); i++)
    if (offsets[i] - offsets[i - 1] > 4) taken.emplace_back(offsets[i - 1], offsets[i]);
  for (uint64_t block = 0; block + 1 < 2 * jump_blocks; block++)
    stated.emplace_back(block % jump_blocks * jump_block_size + jump_offset,
                        (block + 1) % jump_blocks * jump_block_size);
  EXPECT_EQ(taken, stated);
}

}  // namespace
}  // namespace libprof::test
