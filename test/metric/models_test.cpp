// Metrics as `stat` and Counters give them on the test bed's machines.

#include <gmock/gmock.h>
#include <sched.h>

#include <libprof/counters.hpp>

#include "test/machines/test_bed.hpp"

namespace libprof::test {
namespace {

using testing::DoubleNear;

/// Runs for this many nanoseconds of CPU time on that CPU.
void spin_on(int cpu, int64_t length) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  sched_setaffinity(0, sizeof set, &set);
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  };
  for (const int64_t end = now() + length; now() < end;) continue;
}

TEST(MetricsOnModels, TopDownGivesEachModelsShares) {
  REQUIRE_TEST_BED();
  // The shares that the models state, in any order; a hybrid has them for each kind of core.
  const std::pair<const char*, std::vector<double>> machines[] = {
      {"alder-lake", {30, 25, 10, 10, 20, 15, 40, 50}},
      {"alder-lake-e-offline", {25, 10, 15, 50}},
      {"broadwell", {20, 10, 10, 60}},
      {"cloud-vm", {25, 10, 15, 50}},
      {"neoverse-n2", {40, 5, 10, 45}},
      {"sapphire-rapids", {25, 10, 15, 50}},
      {"zen4", {30, 10, 20, 40}}};
  for (const auto& [name, shares] : machines) {
    Words command = {"-x,", "-M", "TopdownL1", "--"};
    for (const std::string& word : spin_on_cpus(40, shares.size() > 4 ? 40 : 0))
      command.push_back(word);
    const Outcome outcome = Model{name, "[machine]\nunprivileged = yes"}.run_tool("stat", command);
    std::vector<double> values;
    for (const std::string& line : lines_of(outcome.err))
      if (const size_t unit = line.find(",%  tma_");
          unit != line.npos && !line.ends_with("smt_contention"))
        values.push_back(std::strtod(&line[line.rfind(',', unit - 1) + 1], nullptr));
    EXPECT_THAT(values, testing::UnorderedPointwise(DoubleNear(1), shares)) << name << outcome;
  }
}

TEST(MetricsOnModels, OnAHybridARatioOfUnequalTurnsIsRightAndATotalIsUnknown) {
  ON_MODEL("alder-lake");
  // All these events are equally frequent.
  std::string sum = "cpu_core@r101@";
  for (const char digit : std::string{"2345678"})
    sum += std::string{" + cpu_core@r10"} + digit + "@";
  Counters counters{"{cpu_core/r201/,cpu_core/r202/,cpu_core/r203/,cpu_core/r204/,cpu_core/r205/}",
                    Target::this_thread(),
                    {.metrics = "ratio = (" + sum + ") / cpu_core@r109@, total = " + sum}};
  const Counts counts = counters.measure([] {
    spin_on(0, 100'000'000);
    spin_on(1, 20'000'000);
  });
  EXPECT_NEAR(counts.metrics().at(0).value.value_or(0), 8, 0.1);
  EXPECT_FALSE(counts.metrics().at(1).value);
}

}  // namespace
}  // namespace libprof::test
