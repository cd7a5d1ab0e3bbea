// Hardware counters. These also run in the arm64 guest, whose emulated PMU counts exactly.

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include <libprof/counters.hpp>
#include <libprof/pmu.hpp>

#include "test/support/guest.hpp"

namespace libprof::test {
namespace {

constexpr const char* instructions = "instructions:u";

/// Exactly `count` instructions, for an even count.
[[gnu::always_inline]] inline void execute(uint64_t count) {
  uint64_t turns = count / 2;
#ifdef __aarch64__
  asm volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(turns) : : "cc");
#else
  asm volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#endif
}

[[gnu::noinline]] Counts measure_loop(Counters& counters, uint64_t count) {
  return counters.measure([&] { execute(count); });
}

/// For a multiple of 500. An emulator runs long blocks of `nop` a hundred times faster than turns
/// of a loop, while a real CPU would be done before the kernel has rotated its groups.
Counts measure_long_loop(Counters& counters, uint64_t count) {
#ifdef __aarch64__
  if (uint64_t turns = count / 500; in_guest("arm64"))
    return counters.measure([&] {
      asm volatile("1: .rept 498\n nop\n .endr\n subs %0, %0, 1; b.ne 1b" : "+r"(turns) : : "cc");
    });
#endif
  return measure_loop(counters, count);
}

/// Real CPUs count an instruction or so for each interrupt, and vary a little between reads.
double slack(double count) { return in_guest("arm64") ? 0 : 300 + count / 1000; }

std::string copies(size_t count, const std::string& event = instructions) {
  std::string text = event;
  while (--count) text += "," + event;
  return text;
}

class Hardware : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE(Counters::try_open(instructions).measure([] {})[0].has_value(), "no hardware PMU");
    REQUIRE(PmuCatalog::from_sysfs().cores().size() == 1, "the CPU has several kinds of core");
  }

  /// More than any PMU has counters, but for the guest's.
  static size_t too_many(size_t in_the_guest) { return in_guest("arm64") ? in_the_guest : 36; }
};

TEST_F(Hardware, ALoopReadsItsLengthPlusAConstant) {
  for (const bool user_space_reads : {false, true}) {
    Counters counters{instructions, Target::this_thread(), {.user_space_reads = user_space_reads}};
    measure_loop(counters, 2);
    const double constant = measure_loop(counters, 2)[0].value() - 2;
    EXPECT_LT(constant, 2000);
    for (const double length : {1e3, 1e5, 1e6})
      EXPECT_NEAR(measure_loop(counters, length)[0].value(), length + constant,
                  slack(length) + (length > 1e3 && user_space_reads ? constant : 0));
    std::printf("%s: a measurement adds %.0f instructions in user space\n",
                counters.reads_in_user_space() ? "registers" : "read()", constant);
  }
}

TEST_F(Hardware, CalibrationLeavesTheRegionAlone) {
  Counters counters{instructions};
  EXPECT_GT(counters.calibrate()[0].value(), 0);
  EXPECT_NEAR(measure_loop(counters, 1000)[0].value(), 1000, in_guest("arm64") ? 10 : 100);
}

TEST_F(Hardware, MultiplexedEventsScaleToWithinOnePercent) {
  Counters counters{copies(too_many(12))};
  EXPECT_GT(counters.descriptors().size(), 1U);
  constexpr double length = 1e9;
  for (const Count& count : measure_long_loop(counters, length)) {
    EXPECT_EQ(count.status(), CountStatus::scaled) << count.reason();
    EXPECT_LT(count.raw(), length * 0.9);
    EXPECT_LT(count.time_running(), count.time_enabled());
    EXPECT_NEAR(count.value(), length, length * (in_guest("arm64") ? 0.01 : 0.3));
  }
}

TEST_F(Hardware, OneRunForEachGroupIsExact) {
  Counters counters{copies(too_many(12)) + ",page-faults"};
  size_t runs = 0;
  const Counts counts = counters.measure_exactly([&] {
    runs++;
    execute(100'000);
  });
  EXPECT_EQ(runs, counters.descriptors().size() - 1);
  for (size_t i = 0; i + 1 < counts.size(); i++) {
    EXPECT_EQ(counts[i].status(), CountStatus::counted);
    EXPECT_NEAR(counts[i].value(), 101'000, 1000 + slack(1e5));
  }
}

TEST_F(Hardware, AGroupLargerThanThePmuIsExplainedNotZeroed) {
  // arm64 opens a group of 8 on 7 counters and never schedules it; a larger one it refuses.
  for (const size_t size : {too_many(8), too_many(12)}) {
    Counters counters{"{" + copies(size) + "},page-faults"};
    const Counts counts = measure_loop(counters, 1e7);
    for (size_t i = 0; i < size; i++) {
      EXPECT_EQ(counts[i].status(), CountStatus::not_counted);
      EXPECT_NE(counts[i].reason().find("group of " + std::to_string(size)), std::string::npos)
          << counts[i].reason();
      EXPECT_THROW(counts[i].value(), Error);
    }
    EXPECT_TRUE(counts["page-faults"].has_value());
  }
}

TEST_F(Hardware, AWeakGroupThatDoesNotFitIsCountedApart) {
  Counters counters{"{" + copies(too_many(8)) + "}:W"};
  for (const Count& count : measure_long_loop(counters, 2e9))
    EXPECT_TRUE(count.has_value()) << count.reason();
}

TEST_F(Hardware, APinnedEventThatDoesNotFitIsInError) {
  Counters counters{copies(too_many(9), "instructions:uD")};
  size_t counted = 0, unfit = 0;
  for (const Count& count : measure_loop(counters, 1e6)) {
    counted += count.value_or(0) >= 1e6;
    unfit += count.reason().find("pinned") != std::string::npos;
  }
  EXPECT_GT(counted, 0U);
  EXPECT_GT(unfit, 0U);
  EXPECT_EQ(counted + unfit, too_many(9));
}

TEST_F(Hardware, SoftwareEventsShareTheOneGroup) {
  Counters counters{"task-clock,cycles:u,instructions:u"};
  EXPECT_EQ(counters.descriptors().size(), 1U);
  const Counts counts = measure_loop(counters, 1e7);
  EXPECT_NEAR(counts[instructions].value(), 1e7, 2e4);
  EXPECT_GT(counts["task-clock"].value(), 0);
  const auto metrics = counts.metrics();
  EXPECT_TRUE(std::any_of(metrics.begin(), metrics.end(), [&](const CountMetric& metric) {
    return metric.name == "IPC" && metric.value == counts[2].value() / counts[1].value();
  }));
}

TEST_F(Hardware, UserSpaceReadsAgreeWithTheKernelAcrossA32BitWrap) {
  Counters counters{"instructions:u,cycles:u"};
  REQUIRE(counters.reads_in_user_space() || in_guest("arm64"), "no user-space reads here");
  ASSERT_TRUE(counters.reads_in_user_space());
  measure_loop(counters, 2);
  const auto by_system_call = [fd = counters.descriptors()[0][0]] {
    std::array<uint64_t, 5> words{};
    EXPECT_EQ(read(fd, words.data(), sizeof words), 40);
    return words;
  };
  // The kernel starts a counter half way up, so the second part holds the wrap.
  for (const double length : {2e9, 2.4e9}) {
    const auto before = by_system_call();
    const Counts counts = measure_long_loop(counters, length);
    const auto after = by_system_call();
    EXPECT_NEAR(counts[0].raw(), after[3] - before[3], 3000);
    EXPECT_NEAR(counts[0].value(), length, 500 + slack(length));
    EXPECT_NEAR(counts[1].raw(), after[4] - before[4], in_guest("arm64") ? 3000 : length / 100);
    EXPECT_LE(counts[0].time_enabled().count(), after[1] - before[1]);
    EXPECT_GT(counts[0].time_enabled().count(), (after[1] - before[1]) * 0.99);
  }
}

TEST_F(Hardware, RegistersTakeFewerInstructionsThanASystemCall) {
  Counters everything = Counters::try_open("instructions:uk");
  REQUIRE(everything.measure([] {})[0].has_value(), "this user may not count in the kernel");
  REQUIRE(everything.reads_in_user_space(), "no user-space reads here");
  everything.calibrate();
  const auto cost = [&](bool user_space_reads) {
    Counters counters{instructions, Target::this_thread(), {.user_space_reads = user_space_reads}};
    double least = 1e9;
    for (int run = 0; run < 9; run++)
      least = std::min(least, everything.measure([&] { counters.measure([] {}); })[0].value());
    return least;
  };
  std::printf("an empty measure, of two reads: %.0f instructions by registers, %.0f by read()\n",
              cost(true), cost(false));
  EXPECT_LT(cost(true), cost(false));
}

TEST_F(Hardware, OnlyTheObservedThreadReadsRegisters) {
  Counters counters{instructions};
  measure_loop(counters, 2);
  std::thread{[&] { EXPECT_FALSE(measure_loop(counters, 2)[0].has_value()); }}.join();
  const pid_t child = fork();
  if (child == 0) _exit(measure_loop(counters, 2)[0].has_value());
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace libprof::test
