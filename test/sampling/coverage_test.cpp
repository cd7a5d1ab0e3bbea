#include "libprof/sampling/coverage.hpp"

#include <gmock/gmock.h>

namespace libprof::test {
namespace {

using namespace std::chrono_literals;

/// Of a clock that samples user space, by default in one thread at 999 Hz on two CPUs.
CoverageVerdict verdict_on(const CpuTime& cpu, std::chrono::nanoseconds sampled,
                           std::chrono::nanoseconds remainders = 2ms) {
  return judge_coverage({cpu, sampled, remainders, true, true});
}

// The figures of the first two are those of real runs on a loaded machine.
TEST(Coverage, FewTicksDoNotPutAProgramInTheKernel) {
  const CoverageVerdict verdict = verdict_on({.total = 100ms, .kernel_share = 0.38}, 94ms);
  EXPECT_EQ(verdict.kernel, 6ms);
  EXPECT_EQ(verdict.proven_kernel, 4ms);
}

TEST(Coverage, NorDoTheyTakeOneOutOfIt) {
  for (const double share : {0.0, 0.5, 0.67, 1.0}) {
    const CoverageVerdict verdict = verdict_on({.total = 80ms, .kernel_share = share}, 2ms);
    EXPECT_EQ(verdict.proven_kernel, 76ms);
    EXPECT_LE(verdict.escaped, 2ms);
    EXPECT_EQ(verdict.unexplained, 0ms);
  }
}

TEST(Coverage, TimeInWhichTheMachineStoodStillProvesNothing) {
  const CoverageVerdict stolen =
      verdict_on({.total = 160ms, .stolen = 60ms, .kernel_share = 0.3}, 98ms);
  EXPECT_EQ(stolen.proven_kernel + stolen.escaped + stolen.unexplained, 0ms);
  const CoverageVerdict stalled = verdict_on({.total = 160ms}, 98ms);
  EXPECT_EQ(stalled.kernel + stalled.unexplained, 0ms);
  EXPECT_LE(stalled.escaped, 2ms);
}

TEST(Coverage, WhereTasksAreShortOnlyManyTicksProveKernelTime) {
  EXPECT_EQ(verdict_on({.total = 150ms, .kernel_share = 0.3}, 100ms, 200ms).proven_kernel, 0ms);
  const CoverageVerdict verdict = verdict_on({.total = 10s, .kernel_share = 0.25}, 1s, 100s);
  EXPECT_EQ(verdict.kernel, 2500ms);
  EXPECT_EQ(verdict.proven_kernel, 2s);
  EXPECT_EQ(verdict.escaped, 6500ms);
}

TEST(Coverage, MissedThreadsAndOverwrittenSamplesAreNotKernelTime) {
  const CoverageVerdict missed = verdict_on({.total = 1s, .missed = 800ms}, 200ms);
  EXPECT_EQ(missed.kernel, 0ms);
  EXPECT_EQ(missed.escaped, 800ms);
  const CoverageVerdict overwritten = judge_coverage({{.total = 1s}, 10ms, 2ms, true, true, false});
  EXPECT_EQ(overwritten.kernel + overwritten.escaped + overwritten.unexplained, 0ms);
}

TEST(Coverage, AGapWithoutACauseIsStillFound) {
  const CoverageVerdict verdict = judge_coverage({{.total = 1s}, 400ms, 2ms});
  EXPECT_EQ(verdict.escaped, 2ms);
  EXPECT_EQ(verdict.unexplained, 600ms);
}

}  // namespace
}  // namespace libprof::test
