// Whole CPUs of the models, which are those of an emulated machine.

#include "test/machines/tools_on_model.hpp"
#include "test/support/guest.hpp"

namespace libprof::test {
namespace {

TEST(GuestModels, CountAndSampleWholeCpus) {
  REQUIRE_GUEST();
  REQUIRE_TEST_BED();
  for (const char* model :
       {"alder-lake", "alder-lake-e-offline", "apple-m1", "big-little-6.1", "zen4"}) {
    SCOPED_TRACE(model);
    ToolsOnModel tools{model};
    auto values = tools.stat({"-a", "-e", "cpu-clock,cycles,instructions"}, {"sleep", "1"});
    EXPECT_NEAR(values["cycles"] / values["cpu-clock"], 1e6, 2e5);
    EXPECT_NEAR(values["IPC"], 2, 0.1);
    for (const Words& cpus : {Words{"-a", "-F", "100"}, Words{"-C", "0", "-F", "100"}}) {
      const Recorded recorded = tools.record(
          cpus, {"taskset", "-c", "0", "sh", "-c", "timeout 1 sh -c 'while :; do :; done'; true"});
      EXPECT_THAT(recorded.events[0].name, testing::HasSubstr("cycles"));
      EXPECT_GT(recorded.samples().size(), 20);
      EXPECT_THAT(tools.messages, testing::Not(testing::HasSubstr("had a counter")));
    }
  }
}

}  // namespace
}  // namespace libprof::test
