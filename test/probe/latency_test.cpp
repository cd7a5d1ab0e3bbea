#include <fcntl.h>

#include <numeric>
#include <random>

#include <libprof/latency.hpp>

#include "libprof/base/format.hpp"
#include "test/probe/probed.hpp"

namespace libprof::test {
namespace {

using namespace std::chrono_literals;

Latencies time_calls(const Words& functions, const Words& arguments, int output = -1,
                     const LatencyOptions& options = {}) {
  Words words = arguments;
  words.insert(words.begin(), probed());
  Command command{words, {.output = output}};
  LatencyMeter meter{probed(), functions, Target::command(command), options};
  EXPECT_EQ(command.wait().status, 0);
  return meter.finish();
}

TEST(Durations, GivePercentilesWithinTheirPromise) {
  std::mt19937_64 random{3};
  std::vector<int64_t> values;
  Durations durations;
  for (int count = 0; count < 5000; count++)
    durations.add(values.emplace_back(random() >> (20 + random() % 44)) * 1ns);
  std::sort(values.begin(), values.end());
  for (int percent = 1; percent <= 100; percent++) {
    const auto exact = static_cast<double>(values[percent * 50 - 1]);
    EXPECT_NEAR(durations.percentile(percent).count(), exact, exact * 0.004) << percent;
  }
  EXPECT_EQ(durations.total().count(), std::accumulate(values.begin(), values.end(), int64_t{0}));
  for (const Durations::Bucket& bucket : durations.histogram())
    EXPECT_EQ(bucket.count,
              std::lower_bound(values.begin(), values.end(), bucket.to.count()) -
                  std::lower_bound(values.begin(), values.end(), bucket.from.count()));
  EXPECT_EQ(Durations{}.percentile(50), 0ns);
  EXPECT_THAT(Durations{}.histogram(), IsEmpty());
}

TEST(Latency, LiesBetweenTheSleepAndWhatTheCallerMeasured) {
  REQUIRE_UPROBES();
  const ScratchFolder folder;
  const Descriptor output{creat((folder / "times").c_str(), 0600)};
  const Durations naps = time_calls({"naps"}, {"sleeps"}, output.get()).functions.at(0).calls;
  std::vector<std::chrono::nanoseconds> outside;
  for (const std::string& line : lines_of(contents_of(folder / "times")))
    outside.emplace_back(std::stol(line));
  std::sort(outside.begin(), outside.end());
  ASSERT_EQ(naps.count(), 10);
  for (int rank = 1; rank <= 10; rank++) {
    EXPECT_GE(naps.percentile(10 * rank) * 1.004, rank <= 8 ? 1ms : 20ms);
    EXPECT_LE(naps.percentile(10 * rank), outside.at(rank - 1) * 1.005);
  }
}

TEST(Latency, PairsCallsAcrossThreadsRecursionAndLongjmp) {
  REQUIRE_UPROBES();
  EXPECT_EQ(time_calls({"counted"}, {"calls"}).functions.at(0).calls.count(), known_calls);

  const Latencies nested = time_calls({"descends", "naps"}, {"recurse", "20"});
  EXPECT_EQ(nested.functions.at(0).calls.count(), 20);
  EXPECT_GT(nested.functions[0].calls.min(), nested.functions.at(1).calls.max());
  EXPECT_THAT(nested.warnings, IsEmpty());

  const Latencies deep = time_calls({"descends"}, {"recurse", "500"});
  EXPECT_EQ(deep.functions.at(0).calls.count(), 500);
  EXPECT_THAT(deep.warnings, IsEmpty());

  const Latencies leaving = time_calls({"ends_in_jump"}, {"recurse", "100"});
  EXPECT_EQ(leaving.functions.at(0).calls.count(), 100);
  EXPECT_THAT(leaving.warnings, IsEmpty());

  const Latencies limited =
      time_calls({"ends_in_jump"}, {"recurse", "100"}, -1, {.return_probes = true});
  EXPECT_EQ(limited.functions.at(0).calls.count(), 64);
  EXPECT_EQ(limited.functions[0].unfinished, 36);
  EXPECT_THAT(limited.warnings, ElementsAre(HasSubstr("64 nested returns")));

  const FunctionLatency jumps = time_calls({"leaves"}, {"jump"}).functions.at(0);
  EXPECT_EQ(jumps.calls.count(), 3);
  EXPECT_EQ(jumps.unfinished, 3);
}

TEST(Latency, LetsExceptionsPass) {
  REQUIRE_UPROBES();
  const Outcome outcome =
      run_tool("latency", {"-x", overloads(), "shop::check", "--", overloads()});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out,
              testing::StartsWith("shop::check: 6 calls, and 3 that did not return\n"));
}

TEST(Latency, FollowsTailCallsWithoutTouchingTheStack) {
  REQUIRE_UPROBES();
  const std::string program = workload("tail_calls.cpp", "c++ -O2");
  Command command{{program}};
  LatencyMeter meter{program,
                     {"parse", "dispatch", "is_even", "nap", "empty", "who_calls"},
                     Target::command(command)};
  // It fails if an exception is not caught, or if it sees a return address that is not its own.
  EXPECT_EQ(command.wait().status, 0);
  const Latencies latencies = meter.finish();
  Words counts;
  for (const FunctionLatency& function : latencies.functions)
    counts.push_back(
        str_format("{} {}+{}", function.function, function.calls.count(), function.unfinished));
  EXPECT_THAT(counts, ElementsAre("parse 90+10", "dispatch 1+0", "is_even 6+0", "nap 1+0",
                                  "empty 1+0", "who_calls 1+0"));
  EXPECT_GE(latencies.functions.at(3).calls.min(), 5ms);
  EXPECT_THAT(latencies.warnings, IsEmpty());

  EXPECT_THAT(run_tool("latency", {"-x", program, "called_by_pointer", "--", program}).err,
              AllOf(HasSubstr("cannot be timed safely"), HasSubstr("--return-probes")));
}

TEST(Latency, TheToolTimesACommandOrAProcess) {
  REQUIRE_UPROBES();
  EXPECT_THAT(run_tool("latency", {"-x", probed(), "naps", "--", probed(), "sleeps"}).out,
              AllOf(HasSubstr("naps: 10 calls\n"), HasSubstr("p99"),
                    testing::ContainsRegex(" ms +[0-9]+  #")));

  const ScratchFolder folder;
  Process waiting{{probed(), "wait", folder / "go"}};
  // The command starts once the probes are in place, and ends with the process.
  const std::string pid = std::to_string(waiting.pid());
  const Outcome attached =
      run_tool("latency", {"-x", probed(), "counted", "-p", pid, "--json", "--", "sh", "-c",
                           "touch $0; until grep -q zombie /proc/$1/status; do sleep 0.02; done",
                           folder / "go", pid});
  EXPECT_THAT(attached.out,
              testing::StartsWith(R"({"function":"counted","calls":1307,"unfinished":0,"min_ns":)"))
      << attached;
  EXPECT_THAT(probes_in(probed()), IsEmpty());
}

}  // namespace
}  // namespace libprof::test
