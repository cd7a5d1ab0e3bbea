#include <dlfcn.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cmath>
#include <ctime>
#include <future>
#include <map>
#include <random>
#include <thread>

#include <libprof/profiler.hpp>

#include "libprof/base/files.hpp"
#include "test/support/recorded.hpp"

namespace libprof::test {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::HasSubstr;

// The periods of this event are nanoseconds, with or without a PMU.
const ProfilerOptions by_clock{.events = "cpu-clock",
                               .profile = {.detailed = false, .inlined_calls = false}};

volatile uint64_t profiled_sink;

int64_t thread_microseconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1'000'000 + now.tv_nsec / 1000;
}

void use_cpu(double milliseconds) {
  const int64_t end = thread_microseconds() + static_cast<int64_t>(milliseconds * 1000);
  while (thread_microseconds() < end)
    for (int i = 0; i < 20'000; i++) profiled_sink = profiled_sink + 1;
}

void first_job(double milliseconds) { use_cpu(milliseconds); }
void second_job(double milliseconds) { use_cpu(milliseconds); }
void third_job(double milliseconds) { use_cpu(milliseconds); }

void odd_request() {
  for (int i = 0; i < 10'000; i++) profiled_sink = i;
}
void even_request() {
  for (int i = 0; i < 10'000; i++) profiled_sink = -i;
}

/// Without namespaces and parameters.
std::string plain_name(std::string_view name) {
  name.remove_prefix(name.rfind(':') + 1);
  return std::string{name.substr(0, name.find('('))};
}

/// The milliseconds in each value of a key, callees included.
std::map<std::string, double> times_by(const Profile& profile, const std::string& key) {
  std::map<std::string, double> times;
  const ProfileTable table = profile.table({.keys = {key}, .children = true});
  for (const ProfileTable::Row& row : table.rows())
    times[plain_name(row.keys[0].text)] += static_cast<double>(row.total[0].period) / 1e6;
  return times;
}

/// The clock event also counts what a hypervisor takes, which a thread's own clock leaves out.
auto about(double milliseconds) {
  return testing::AllOf(testing::Gt(milliseconds * 0.7), testing::Lt(milliseconds * 1.5));
}

class Profiling : public testing::Test {
 protected:
  void SetUp() override { REQUIRE(may_sample(), "this user may not sample"); }
};

void expect_every_thread_with_whole_stacks() {
  std::promise<void> go;
  std::thread earlier{[&] {
    go.get_future().wait();
    first_job(60);
  }};
  Profiler profiler{by_clock};
  go.set_value();
  std::thread later{second_job, 120};
  third_job(60);
  earlier.join();
  later.join();
  const Profile profile = profiler.stop();

  auto times = times_by(profile, "sym");
  EXPECT_THAT(times["first_job"], about(60));
  EXPECT_THAT(times["second_job"], about(120));
  EXPECT_THAT(times["third_job"], about(60));
  EXPECT_GE(times["main"], times["third_job"]);
  EXPECT_EQ(times_by(profile, "comm").size(), 1U) << "the library's own threads were sampled";
}

TEST_F(Profiling, SamplesEveryThreadWithWholeStacks) { expect_every_thread_with_whole_stacks(); }
TEST_F(Profiling, NeedsNoRoot) { as_nobody(expect_every_thread_with_whole_stacks); }

TEST_F(Profiling, PausesAndCountsOnlyWhileItSamples) {
  ProfilerOptions options = by_clock;
  options.sampling.enabled = false;
  options.counted_events = "task-clock";
  Profiler profiler{options};
  first_job(30);
  profiler.resume();
  profiler.resume();
  second_job(60);
  profiler.pause();
  third_job(60);
  auto times = times_by(profiler.stop(), "sym");
  EXPECT_EQ(times["first_job"] + times["third_job"], 0);
  EXPECT_THAT(times["second_job"], about(60));
  EXPECT_THAT(profiler.counts()["task-clock"].value(), about(60));

  profiler.resume();
  first_job(10);
  EXPECT_EQ(times_by(profiler.snapshot(), "sym")["first_job"], 0);
}

TEST_F(Profiling, SnapshotsKeepAndTakesForget) {
  Profiler profiler{by_clock};
  first_job(60);
  const Profile early = profiler.snapshot();
  second_job(60);
  const Profile both = profiler.take(0.5);
  const Profile halved = profiler.take();
  third_job(30);
  auto last = times_by(profiler.stop(), "sym");

  EXPECT_EQ(times_by(early, "sym")["second_job"], 0);
  EXPECT_EQ(times_by(both, "sym")["first_job"], times_by(early, "sym")["first_job"]);
  EXPECT_THAT(times_by(both, "sym")["second_job"], about(60));
  EXPECT_NEAR(times_by(halved, "sym")["second_job"], times_by(both, "sym")["second_job"] / 2, 0.01);
  EXPECT_EQ(last["first_job"] + last["second_job"], 0);
  EXPECT_THAT(last["third_job"], about(30));
  EXPECT_THAT(error_of([&] { profiler.take(2); }), HasSubstr("0 to 1"));
}

TEST_F(Profiling, LabelsNestAndBelongToTheirThread) {
  Profiler profiler{by_clock};
  {
    const auto request = profiler.label("request");
    std::thread{first_job, 40}.join();
    // Each span is about as short as the time between two samples.
    for (int round = 0; round < 60; round++) {
      second_job(1.3);
      const auto query = profiler.label(std::string{"query"});
      third_job(0.8);
    }
  }
  const ProfileTable table = profiler.stop().table({.keys = {"label", "sym"}, .children = true});
  std::multimap<std::string, std::string_view> jobs;
  for (const ProfileTable::Row& row : table.rows())
    if (const std::string name = plain_name(row.keys[1].text); name.ends_with("_job"))
      jobs.emplace(name, row.keys[0].text);
  EXPECT_EQ(jobs,
            (decltype(jobs){{"first_job", ""}, {"second_job", "request"}, {"third_job", "query"}}));
}

TEST_F(Profiling, EveryProfilerSeesTagsAlsoOneThatStartsLater) {
  const Tags tags{{"route", "/users"}, {"tenant", "acme"}};
  Profiler early{by_clock};
  const auto scope = tags.apply();
  Profiler late{by_clock};
  first_job(40);
  std::thread{[handed = Tags::current().with("tenant", "other")] {
    const auto there = handed.apply();
    second_job(80);
  }}.join();
  for (Profiler* profiler : {&late, &early}) {
    const Profile profile = profiler->stop();
    EXPECT_THAT(times_by(profile, "tag.route")["/users"], about(120));
    EXPECT_THAT(times_by(profile, "tag.tenant")["acme"], about(40));
    EXPECT_THAT(times_by(profile, "tag.tenant")["other"], about(80));
    const ProfileTable threads = profile.table({.keys = {"tid"}});
    EXPECT_EQ(threads.rows().size(), 2U) << "a profiler's threads were sampled";
  }
}

// Each request is far shorter than the time between two samples.
TEST_F(Profiling, TellsApartTagsThatNeverRepeat) {
  Profiler profiler{by_clock};
  const int64_t end = thread_microseconds() + 200'000;
  for (int request = 0; request < 10'000 || thread_microseconds() < end; request++) {
    const auto label = profiler.label(std::to_string(request));
    (request % 2 ? odd_request : even_request)();
  }
  const Profile profile = profiler.take();
  const ProfileTable table = profile.table({.keys = {"label", "sym"}});
  int checked = 0;
  for (const ProfileTable::Row& row : table.rows())
    if (const std::string name = plain_name(row.keys[1].text); name.ends_with("_request")) {
      ASSERT_NE(row.keys[0].text, "");
      EXPECT_EQ(name, row.keys[0].text.back() % 2 ? "odd_request" : "even_request");
      checked++;
    }
  EXPECT_GT(checked, 20);
  const auto label = profiler.label("next interval");
  first_job(40);
  EXPECT_THAT(times_by(profiler.take(), "label")["next interval"], about(40));
}

void wander(uint64_t turns, int depth);
void turn_left(uint64_t turns, int depth) { wander(turns, depth); }
void turn_right(uint64_t turns, int depth) { wander(turns, depth); }
void wander(uint64_t turns, int depth) {
  if (depth == 0) return use_cpu(0.2);
  (turns & 1 ? turn_left : turn_right)(turns >> 1, depth - 1);
}

TEST_F(Profiling, StaysWithinItsMemoryWhenEveryStackIsNew) {
  ProfilerOptions options = by_clock;
  options.sampling.frequency = 2999;
  options.memory_limit = 256 << 10;
  Profiler profiler{options};
  std::mt19937_64 random{1};
  const auto ordinary_work = [&] { first_job(25); };
  for (int round = 0; round < 4; round++) {
    ordinary_work();
    for (int thread = 0; thread < 10; thread++)
      std::thread{[&] {
        for (int walk = 0; walk < 25; walk++) wander(random(), 40);
      }}.join();
    const Profile profile = profiler.snapshot();
    EXPECT_LT(profile.stacks().size() * 80, options.memory_limit);
  }
  const Profile profile = profiler.stop();
  EXPECT_THAT(profile.warnings(), Contains(HasSubstr("and times, and their callers")));
  auto times = times_by(profile, "sym");
  EXPECT_THAT(times["first_job"], about(100)) << "a heavy stack stays whole";
  EXPECT_GT(times["use_cpu"], 200) << "the light ones keep their own time";
}

TEST_F(Profiling, SurvivesFork) {
  auto profiler = std::make_unique<Profiler>(by_clock);
  const pid_t child = [&] {
    const auto label = profiler->label("forking");
    return fork();
  }();
  if (child == 0) {
    {
      const auto label = profiler->label("child");
    }
    const bool refused = error_of([&] { profiler->pause(); }).find("fork") != std::string::npos;
    profiler.reset();
    Profiler own{by_clock};
    second_job(30);
    _exit(refused && times_by(own.stop(), "sym")["second_job"] > 15 ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  first_job(40);
  auto times = times_by(profiler->stop(), "sym");
  EXPECT_THAT(times["first_job"], about(40));
  EXPECT_EQ(times["second_job"], 0);
}

TEST_F(Profiling, NamesLibrariesThatCameAndWentAtOneAddress) {
  const std::string names[] = {"first_plugin", "other_plugin"};
  std::map<std::string, std::string> paths;
  for (const std::string& name : names)
    paths[name] = workload("plugin.c", "cc -O2 -shared -fPIC -DNAME=" + name);
  Profiler profiler{by_clock};
  for (const int turn : {0, 1, 0}) {
    void* library = dlopen(paths[names[turn]].c_str(), RTLD_NOW);
    ASSERT_NE(library, nullptr) << dlerror();
    reinterpret_cast<void (*)(int)>(dlsym(library, names[turn].c_str()))(40);
    dlclose(library);
  }
  auto times = times_by(profiler.stop(), "sym");
  EXPECT_THAT(times["first_plugin"], about(80));
  EXPECT_THAT(times["other_plugin"], about(40));
  // The two sides are often equal, and a sum of doubles may round up.
  const auto ns = [&](const char* name) { return std::llround(times[name] * 1e6); };
  EXPECT_GE(ns("main"), ns("first_plugin") + ns("other_plugin"));
}

TEST_F(Profiling, MeasuresWaitsWithoutInterruptingThem) {
  Profiler profiler{{.wall_clock = true, .profile = {.detailed = false, .inlined_calls = false}}};
  std::chrono::duration<double, std::milli> slept{};
  const auto sleep_as = [&](std::string_view name) {
    const auto began = std::chrono::steady_clock::now();
    {
      const auto label = profiler.label(name);
      EXPECT_EQ(usleep(100'000), 0);
    }
    slept = std::chrono::steady_clock::now() - began;
  };
  profiler.pause();
  sleep_as("paused");
  profiler.resume();
  sleep_as("asleep");
  const Profile profile = profiler.stop();
  EXPECT_EQ(profile.events().size(), 1U);
  EXPECT_EQ(profile.events()[0].name, "wall-clock");
  EXPECT_EQ(times_by(profile, "label")["paused"], 0);
  EXPECT_GT(times_by(profile, "label")["asleep"], 99);
  EXPECT_LT(times_by(profile, "label")["asleep"], slept.count() + 2);
  EXPECT_GT(times_by(profile, "sym")["[blocked]"], 99);
}

TEST_F(Profiling, CountsAWaitOnceAcrossSnapshots) {
  Profiler profiler{{.stacks = false, .wall_clock = true}};
  std::promise<void> go;
  const auto began = std::chrono::steady_clock::now();
  std::promise<void> labelled;
  std::thread waiter{[&] {
    const auto label = profiler.label("waiting");
    labelled.set_value();
    go.get_future().wait();
  }};
  labelled.get_future().wait();
  double sum = 0;
  for (int round = 0; round < 3; round++) {
    std::this_thread::sleep_for(30ms);
    const double part = times_by(profiler.take(), "label")["waiting"];
    EXPECT_GT(part, 25);
    sum += part;
  }
  go.set_value();
  waiter.join();
  EXPECT_LT(sum, (std::chrono::steady_clock::now() - began) / 1.0ms + 2);
}

TEST_F(Profiling, MayBeCalledFromManyThreadsAndLeavesNothingOpen) {
  const size_t descriptors = list_folder("/proc/self/fd").size();
  {
    Profiler profiler{by_clock};
    std::atomic<uint64_t> samples = 0;
    std::vector<std::thread> threads;
    for (int thread = 0; thread < 4; thread++)
      threads.emplace_back([&] {
        for (int round = 0; round < 10; round++) {
          const auto label = profiler.label("busy");
          first_job(2);
          if (round == 7) profiler.pause();
          if (round == 7) profiler.resume();
          samples += profiler.take().events()[0].total.samples;
        }
      });
    for (std::thread& thread : threads) thread.join();
    EXPECT_GT(samples, 30U);
  }
  EXPECT_THAT(error_of([] { Profiler{{.events = "cpu-clok"}}; }), HasSubstr("cpu-clock"));
  EXPECT_THAT(error_of([] { Profiler{{.profile = {.keys = {"colour"}}}}; }), HasSubstr("colour"));
  EXPECT_EQ(list_folder("/proc/self/fd").size(), descriptors);
  EXPECT_TRUE(eventually([] { return list_folder("/proc/self/task").size() == 1; }));
}

}  // namespace
}  // namespace libprof::test
