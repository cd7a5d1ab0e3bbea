#include <gmock/gmock.h>
#include <sched.h>

#include "test/support/process.hpp"
#include "test/support/recorded.hpp"

namespace libprof::test {
namespace {

void expect_to_survive(const std::string& argument) {
  // A host that exits in the middle of its work frees little.
  const Outcome outcome = run({build_path("test/host/hostile-host"), argument},
                              {.environment = {"LSAN_OPTIONS=detect_leaks=0"}});
  EXPECT_EQ(outcome.status, 0) << "hostile-host " << argument << "\n" << outcome;
  EXPECT_EQ(outcome.out, "survived\n");
}

class Host : public testing::Test {
 protected:
  void SetUp() override { REQUIRE(may_sample(), "this user may not sample"); }
};

class HostWithPrivateTables : public Host {
 protected:
  void SetUp() override {
    Host::SetUp();
    bool allowed = false;
    std::thread{[&] { allowed = unshare(CLONE_FILES) == 0; }}.join();
    REQUIRE(allowed, "threads may not have tables of descriptors of their own");
  }
};

TEST_F(HostWithPrivateTables, HasAThousandThreads) { expect_to_survive("thousand-threads"); }
TEST_F(HostWithPrivateTables, ClosesEverything) { expect_to_survive("closes-everything"); }
TEST_F(HostWithPrivateTables, RunsOut) { expect_to_survive("runs-out-of-descriptors"); }
TEST_F(Host, ForbidsPrivateTables) { expect_to_survive("forbids-private-tables"); }
TEST_F(Host, Daemonises) { expect_to_survive("daemonises"); }
TEST_F(Host, EndsItsMainThread) { expect_to_survive("ends-its-main-thread"); }
TEST_F(Host, ExitsInsideRegions) { expect_to_survive("exits-inside-regions"); }

TEST_F(Host, HasSmallStacks) {
  REQUIRE(!has_address_sanitizer, "the sanitizer's frames are too large");
  expect_to_survive("has-small-stacks");
}

TEST_F(Host, IsHostileAtRandom) {
  const int seeds = std::getenv("LIBPROF_THOROUGH") ? 100 : 4;
  for (int seed = 1; seed <= seeds; seed++) expect_to_survive(std::to_string(seed));
}

}  // namespace
}  // namespace libprof::test
