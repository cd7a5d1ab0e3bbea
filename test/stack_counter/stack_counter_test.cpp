#include <dlfcn.h>
#include <execinfo.h>
#include <gmock/gmock.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <csignal>
#include <map>
#include <thread>

#include <libprof/stack_counter.hpp>
#include <libprof/tags.hpp>

#include "libprof/base/files.hpp"
#include "libprof/base/format.hpp"
#include "test/support/process.hpp"

// Set while a test counts the allocations of its thread.
static thread_local libprof::StackCounter* allocation_counter = nullptr;

// NOLINTBEGIN(misc-new-delete-overloads)
void* operator new(size_t size, const std::nothrow_t&) noexcept {
  if (allocation_counter) allocation_counter->add(size);
  return std::malloc(size);
}
void* operator new(size_t size) { return operator new(size, std::nothrow); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }
// NOLINTEND(misc-new-delete-overloads)

namespace libprof::test {
namespace {

using testing::Contains;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

const ProfileOptions names_only{.detailed = false, .inlined_calls = false};

/// A library without frame pointers, which is loaded while this lives.
class Relay {
 public:
  explicit Relay(std::string name, int room = 200, const std::string& flags = "")
      : name_(std::move(name)),
        library_(
            dlopen(workload("relay.c", str_format("gcc -O2 -g -shared -fPIC -fomit-frame-pointer "
                                                  "-DNAME={} -DROOM={} {}",
                                                  name_, room, flags))
                       .c_str(),
                   RTLD_NOW)) {}
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { dlclose(library_); }

  void call(std::function<void()> action, int depth = 1) const {
    using Function = int (*)(void (*)(void*), void*, int);
    reinterpret_cast<Function>(dlsym(library_, name_.c_str()))(
        [](void* it) { (*static_cast<std::function<void()>*>(it))(); }, &action, depth);
  }

 private:
  std::string name_;
  void* library_;
};

/// The sum of the values for each text of a key, callees included.
std::map<std::string, uint64_t> sums_by(const Profile& profile, const std::string& key) {
  std::map<std::string, uint64_t> sums;
  const ProfileTable table = profile.table({.keys = {key}, .children = true});
  for (const ProfileTable::Row& row : table.rows())
    sums[std::string{row.keys[0].text}] += row.total[0].period;
  return sums;
}

int status_of_child(const std::function<int()>& body) {
  const pid_t child = fork();
  if (child == 0) _exit(body());
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST(CallStack, HasTheFramesThatTheCLibraryFinds) {
  const Relay relay{"relay"};
  for (const int depth : {1, 20, 300})
    relay.call(
        [] {
          std::array<void*, 400> theirs{};
          const auto count = static_cast<size_t>(backtrace(theirs.data(), theirs.size()));
          const CallStack ours = CallStack::current();
          EXPECT_TRUE(ours.whole());
          // AddressSanitizer wraps `backtrace` in one more frame.
          EXPECT_THAT(count - ours.size(), testing::AnyOf(0U, 1U));
        },
        depth);
}

TEST(CallStack, IsAValueThatOutlastsItsLibrary) {
  std::vector<CallStack> stacks;
  for (const int depth : {2, 2, 3})
    Relay{"relay"}.call([&] { stacks.push_back(CallStack::current()); }, depth);
  EXPECT_EQ(stacks[0], stacks[1]);
  EXPECT_EQ(stacks[0].hash(), stacks[1].hash());
  EXPECT_NE(stacks[0], stacks[2]);
  EXPECT_THAT(stacks[0].to_string(),
              ContainsRegex("^#0 [^\n]*IsAValue.* relay at [^\n]*relay.c:10\n"
                            "#[0-9]+ relay at [^\n]*relay.c:8\n.* main .* _start "));
}

TEST(CallStack, CrossesASignalHandler) {
  static CallStack in_handler;
  const auto previous = std::signal(SIGUSR1, [](int) { in_handler = CallStack::current(); });
  Relay{"raises"}.call([] { raise(SIGUSR1); });
  std::signal(SIGUSR1, previous);
  EXPECT_TRUE(in_handler.whole());
  EXPECT_THAT(in_handler.locate(), Contains(testing::Field(&Location::symbol, "raises")));
}

TEST(StackCounter, SumsByStackAndTagsFromManyThreads) {
  StackCounter misses{"cache-misses", "bytes"};
  const Relay users{"users"}, orders{"order"};
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 4; thread++)
    threads.emplace_back([&] {
      for (int round = 0; round < 500; round++) {
        users.call([&] { misses.add(3); }, 1 + round % 200);
        const auto scope = Tags{{"route", "/orders"}}.apply();
        orders.call([&] { misses.add(); });
      }
    });
  const uint64_t meanwhile = misses.snapshot(names_only).events()[0].total.period;
  for (std::thread& thread : threads) thread.join();

  const Profile profile = misses.snapshot(names_only);
  EXPECT_LE(meanwhile, 8000U);
  EXPECT_EQ(profile.events()[0].unit, "bytes");
  EXPECT_EQ(profile.events()[0].total, (Weight{4000, 8000}));
  EXPECT_THAT(sums_by(profile, "sym"), Contains(Pair("users", 6000)));
  EXPECT_THAT(sums_by(profile, "sym"), Contains(Pair("order", 2000)));
  EXPECT_THAT(sums_by(profile, "tag.route"), Contains(Pair("/orders", 2000)));
  EXPECT_THAT(profile.warnings(), testing::Not(Contains(HasSubstr("stacks end"))));
}

TEST(StackCounter, SavesAStackThatWasTakenEarlier) {
  StackCounter queued{"jobs"};
  CallStack origin;
  Relay{"enqueue"}.call([&] { origin = CallStack::current(); });
  std::thread{[&] { queued.add(origin, 7); }}.join();
  const ScratchFolder folder;
  queued.snapshot().save(folder / "jobs.folded");
  EXPECT_THAT(contents_of(folder / "jobs.folded"),
              ContainsRegex("_start;.*;main;.*;enqueue;.* 7\n$"));
}

TEST(StackCounter, TellsApartLibrariesThatCameAndWentAtOneAddress) {
  StackCounter counter{"calls"};
  for (const std::string flags : {"", "-Wl,--build-id=none"})
    for (int round = 0; round < 3; round++) {
      Relay{"first", 200, flags}.call([&] { counter.add(1); }, 3);
      Relay{"other", 600, flags}.call([&] { counter.add(10); }, 3);
    }
  auto sums = sums_by(counter.snapshot(names_only), "sym");
  EXPECT_EQ(sums["first"], 6U);
  EXPECT_EQ(sums["other"], 60U);
  EXPECT_EQ(sums["main"], 66U);
}

TEST(StackCounter, CountsTheStacksThatEndWithoutUnwindInformation) {
  StackCounter counter{"calls"};
  Relay{"bare", 200, "-g0 -fno-asynchronous-unwind-tables"}.call([&] { counter.add(); });
  counter.add();
  const Profile profile = counter.snapshot(names_only);
  EXPECT_EQ(sums_by(profile, "sym")["bare"], 1U);
  EXPECT_EQ(sums_by(profile, "sym")["main"], 1U);
  EXPECT_THAT(profile.warnings(), Contains(HasSubstr("1 of 2 stacks end in code without")));
}

TEST(StackCounter, KeepsItsTotalWithinItsMemory) {
  StackCounter counter{"requests", "", {.memory_limit = 64 << 10}};
  const Relay relay{"relay"};
  for (int request = 0; request < 3000; request++) {
    const auto scope = Tags{{"id", std::to_string(request)}}.apply();
    relay.call([&] { counter.add(2); }, request < 2000 ? 1 : request % 100 + 1);
  }
  const Profile profile = counter.snapshot(names_only);
  EXPECT_EQ(profile.events()[0].total, (Weight{3000, 6000}));
  EXPECT_LT(profile.sums().size(), 400U);
  EXPECT_GE(sums_by(profile, "sym")["relay"], 4000U) << "stacks outlast tags";
  EXPECT_THAT(profile.warnings(), Contains(HasSubstr("to stay within 64 KiB")));

  StackCounter tiny{"requests", "", {.memory_limit = 0}};
  tiny.add(UINT64_MAX);
  tiny.add(5);
  EXPECT_THAT(sums_by(tiny.snapshot(), "sym"), ElementsAre(Pair("[other]", UINT64_MAX)));
}

TEST(StackCounter, GoesOnInAChildThatWasForkedWhileOthersCounted) {
  StackCounter counter{"events"};
  const Relay relay{"relay"};
  std::atomic<bool> done = false;
  std::thread other{[&] {
    for (int round = 0; !done; round++) relay.call([&] { counter.add(0); }, 1 + round % 50);
  }};
  counter.add(1);
  for (int round = 0; round < 5; round++)
    EXPECT_EQ(status_of_child([&] {
                counter.add(10);
                return counter.snapshot(names_only).events()[0].total.period == 11 ? 0 : 1;
              }),
              0);
  done = true;
  other.join();
  EXPECT_EQ(counter.snapshot(names_only).events()[0].total.period, 1U);
}

TEST(StackCounter, NeedsLittleStackAndKeepsNoDescriptor) {
  REQUIRE(!has_address_sanitizer, "the sanitizer's frames are too large");
  const size_t descriptors = list_folder("/proc/self/fd").size();
  StackCounter counter{"events"};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
  pthread_t thread{};
  const auto body = [](void* it) -> void* {
    static_cast<StackCounter*>(it)->add();
    return new Profile{static_cast<StackCounter*>(it)->snapshot()};
  };
  ASSERT_EQ(pthread_create(&thread, &attributes, body, &counter), 0);
  void* result = nullptr;
  pthread_join(thread, &result);
  pthread_attr_destroy(&attributes);
  const std::unique_ptr<Profile> profile{static_cast<Profile*>(result)};
  EXPECT_EQ(profile->events()[0].total.samples, 1U);
  EXPECT_EQ(list_folder("/proc/self/fd").size(), descriptors);
}

TEST(StackCounter, MayBeCalledFromOperatorNew) {
  StackCounter allocated{"allocated", "bytes"};
  const Tags outer{{"route", "/"}}, inner{{"tenant", "acme"}};
  std::thread{[&] {
    allocation_counter = &allocated;
    const auto first = outer.apply(), second = inner.apply();
    operator delete(operator new(1 << 20));
    allocation_counter = nullptr;
  }}.join();
  EXPECT_EQ(sums_by(allocated.snapshot(names_only), "tag.tenant")["acme"], 1U << 20);
}

TEST(StackCounter, OutlastsItsDestructorIfItIsStatic) {
  alignas(StackCounter) static std::array<std::byte, sizeof(StackCounter)> storage;
  auto* counter = new (storage.data()) StackCounter{"events"};
  counter->~StackCounter();
  counter->add(4);  // as another thread does during `exit`
  EXPECT_EQ(counter->snapshot(names_only).events()[0].total.period, 4U);
}

}  // namespace
}  // namespace libprof::test
