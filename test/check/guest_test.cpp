// The self-tests on the arm64 guest, whose emulated PMU counts the instructions that really run.

#include "test/support/guest.hpp"

#include <gtest/gtest.h>

#include <set>

#include <libprof/self_test.hpp>

namespace libprof::test {
namespace {

TEST(EmulatedPmu, PassesTheSelfTestsThatItHasTheEventsFor) {
  ASSERT_TRUE(in_guest("arm64"));
  const std::set<std::string> possible = {"instructions", "faults", "multiplexing",
                                          "user-space-reads", "sample-shares"};
  for (const SelfTest& test : list_self_tests()) {
    const SelfTestResult result = run_self_test(test);
    std::fputs(to_string(result, true).c_str(), stdout);
    EXPECT_EQ(result.status, possible.contains(test.name) ? SelfTestResult::Status::passed
                                                          : SelfTestResult::Status::skipped);
  }
}

TEST(EmulatedPmu, IsCapturedWithItsCounters) {
  // A Cortex-A57 has six, and one for cycles.
  const std::string machine = capture_machine();
  EXPECT_NE(machine.find("counters = 6\nfixed = cycles\n"), std::string::npos) << machine;
}

}  // namespace
}  // namespace libprof::test
