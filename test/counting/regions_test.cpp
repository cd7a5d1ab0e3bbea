#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <thread>

#include <libprof/regions.hpp>

#include "libprof/base/files.hpp"
#include "test/counting/known_work.hpp"

namespace libprof::test {
namespace {

using testing::HasSubstr;

void touch_in(Regions& regions, std::string_view name, size_t pages) {
  const FreshPages memory{pages};
  const auto scope = regions.enter(name);
  memory.touch();
}

TEST(Regions, NestAndCountRecursionOnce) {
  Regions regions{"page-faults"};
  for (int call = 0; call < 2; call++) {
    const Regions::Scope outer{regions, "outer"};
    FreshPages{1000}.touch();
    touch_in(regions, "inner, \"b\"", 2000);
    touch_in(regions, "outer", 4000);
  }
  const RegionTable table = regions.table();
  EXPECT_EQ(table["outer"].calls, 4U);
  EXPECT_NEAR(table["outer"].total[0].value(), 14'000, 200);
  EXPECT_NEAR(table["outer"].self[0].value(), 10'000, 200);
  EXPECT_NEAR(table["inner, \"b\""].total[0].value(), 4000, 50);
  EXPECT_THAT(to_string(table), testing::ContainsRegex("outer +4 +14,"));
  EXPECT_THAT(to_string(table, {.format = CountsStyle::Format::csv}),
              HasSubstr("\n\"inner, \"\"b\"\"\",0,2,0,page-faults"));
  EXPECT_THROW(table["absent"], Error);
}

TEST(Regions, ThreadsComeAndGoWhileTablesAreTaken) {
  Regions regions{"page-faults,task-clock"};
  const auto descriptors = list_folder("/proc/self/fd");
  std::atomic<bool> done = false;
  std::thread reader{[&] {
    for (uint64_t calls = 0; !done; std::this_thread::yield())
      for (const RegionCounts& region : regions.table().regions) {
        EXPECT_GE(region.calls, std::exchange(calls, region.calls));
        EXPECT_GE(region.total[0].value(), 10 * region.calls);
      }
  }};
  for (int wave = 0; wave < 10; wave++) {
    std::vector<std::thread> workers(4);
    for (std::thread& worker : workers)
      worker = std::thread{[&] {
        for (int call = 0; call < 50; call++) touch_in(regions, "work", 10);
      }};
    for (std::thread& worker : workers) worker.join();
  }
  done = true;
  reader.join();
  EXPECT_EQ(list_folder("/proc/self/fd"), descriptors);
  EXPECT_EQ(regions.table()["work"].calls, 2000U);
  EXPECT_NEAR(regions.table()["work"].total[0].value(), 20'500, 500);

  touch_in(regions, "work", 10);
  const auto rows = regions.by_thread().regions;
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[0].calls, 2000U);
  EXPECT_EQ(rows[1].tid, gettid());
}

TEST(Regions, MayEndBeforeTheirThreads) {
  const auto descriptors = list_folder("/proc/self/fd");
  std::optional<Regions> regions{std::in_place, "page-faults"};
  std::latch used{1}, replaced{1};
  std::thread worker{[&] {
    touch_in(*regions, "first", 1);
    used.count_down();
    replaced.wait();
    touch_in(*regions, "second", 1);
  }};
  used.wait();
  regions.emplace("page-faults,no-such-event", CounterOptions{.allow_missing = true});
  EXPECT_EQ(list_folder("/proc/self/fd"), descriptors);
  replaced.count_down();
  worker.join();
  ASSERT_EQ(regions->table().regions.size(), 1U);
  EXPECT_GE(regions->table()["second"].total[0].value(), 1);
  EXPECT_THAT(to_string(regions->table()), HasSubstr("unknown event"));
}

}  // namespace
}  // namespace libprof::test
