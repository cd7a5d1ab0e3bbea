// The stand-in itself, through bare system calls.

#include "test/machines/test_bed.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <ctime>

namespace libprof::test {
namespace {

/// The descriptor, or minus the errno.
int open_raw(uint64_t code, int leader = -1, int cpu = -1, uint32_t type = PERF_TYPE_RAW) {
  perf_event_attr attr{.type = type, .size = sizeof attr, .config = code};
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  attr.exclude_kernel = 1;
  const auto fd = static_cast<int>(syscall(SYS_perf_event_open, &attr, 0, cpu, leader, 0));
  return fd < 0 ? -errno : fd;
}

struct RawReading {
  double value, enabled, running;
};

RawReading read_after_work(int fd) {
  for (const clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;) continue;
  std::array<uint64_t, 3> words{};
  EXPECT_EQ(read(fd, words.data(), sizeof words), sizeof words);
  return {static_cast<double>(words[0]), static_cast<double>(words[1]),
          static_cast<double>(words[2])};
}

TEST(TestBed, LoadsEveryModel) {
  REQUIRE_TEST_BED();
  for (const std::string& name : model_names())
    EXPECT_EQ(Model{name}.run({"cat", "/sys/bus/event_source/devices/software/type"}).out, "1\n")
        << name;
}

TEST(TestBed, NamesTheLineThatItCannotRead) {
  const Outcome outcome = Model{"zen4", "[cores]\nrefuse colour=1 = EINVAL"}.run({"true"});
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, testing::HasSubstr("changed.machine:3: no field is named 'colour'"));
}

TEST(TestBed, RefusesTheWrongKindOfCore) {
  ON_MODEL("big-little-6.1");
  EXPECT_EQ(open_raw(0x11, -1, 0, 8), -ENOENT);
  EXPECT_EQ(open_raw(0x11, open_raw(0x11, -1, -1, 9), -1, 8), -EINVAL);
  EXPECT_EQ(open_raw(uint64_t{8} << 32, -1, -1, PERF_TYPE_HARDWARE), -ENOENT);
  utsname system{};
  uname(&system);
  EXPECT_STREQ(system.release, "6.1.0");
}

TEST(TestBed, NeverRunsAGroupThatNeedsTheWatchdogsCounter) {
  ON_MODEL("zen4");
  const int leader = open_raw(1);
  for (int code = 2; code <= 6; code++) EXPECT_GE(open_raw(code, leader), 0);
  EXPECT_EQ(open_raw(7, leader), -EINVAL);
  const RawReading before = read_after_work(leader);
  EXPECT_NEAR(read_after_work(leader).running, before.running, 1);
}

TEST(TestBed, MultiplexesAndLies) {
  ON_MODEL("zen4", "[cores]\nrate instructions = 3");
  int last = -1;
  for (int i = 0; i < 10; i++) last = open_raw(0xc0);
  const RawReading reading = read_after_work(last);
  EXPECT_NEAR(reading.running / reading.enabled, 0.5, 0.02);
  EXPECT_NEAR(reading.value / reading.running, 3, 0.1);
}

}  // namespace
}  // namespace libprof::test
