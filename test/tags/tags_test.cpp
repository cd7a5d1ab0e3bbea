#include <gmock/gmock.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <libprof/tags.hpp>

#include "libprof/base/clock.hpp"
#include "libprof/tags/thread_tags.hpp"

namespace libprof::test {
namespace {

std::string text_of(const Tags& tags) {
  std::string text;
  for (const auto& [key, value] : tags.entries())
    text.append(key).append("=").append(value).append(" ");
  return text;
}

std::string current() { return text_of(Tags::current()); }

/// Stands in for the kernel: a sample advances the head of its CPU's ring.
class FakeRings {
 public:
  explicit FakeRings(size_t per_cpu = 1) : heads_(per_cpu * cpus_) {}

  std::vector<RingHead> heads() const {
    std::vector<RingHead> all;
    for (const uint64_t& head : heads_)
      all.push_back({static_cast<int>(all.size() % cpus_), &head});
    return all;
  }
  uint64_t sample() {
    const uint64_t time = monotonic_now();
    __atomic_fetch_add(&heads_[sched_getcpu()], 8, __ATOMIC_RELAXED);
    while (monotonic_now() == time) continue;
    return time;
  }

 private:
  const size_t cpus_ = sysconf(_SC_NPROCESSORS_CONF);
  std::vector<uint64_t> heads_;
};

TEST(Tags, AreSortedCopiesInWhichTheLaterValueCounts) {
  std::string tenant = "acme";
  const Tags tags{{"tenant", "first"}, {"route", "/users"}, {"tenant", tenant}};
  tenant = "gone";
  EXPECT_EQ(text_of(tags), "route=/users tenant=acme ");
  EXPECT_EQ(tags.find("tenant"), "acme");
  EXPECT_EQ(tags.with("tenant", "").find("tenant"), std::nullopt);
  EXPECT_EQ(Tags{}.with("tenant", "acme").with("route", "/users"), tags);
  EXPECT_NE(tags.with("id", "1"), tags);
}

TEST(Tags, CutALongTextBetweenCharacters) {
  std::string text;
  while (text.size() < 5000) text += "é";
  EXPECT_EQ((Tags{{"key", text}}.find("key")), text.substr(0, 1020) + "...");
}

TEST(Tags, NestEndInAnyOrderAndGoAlongWithTheWork) {
  auto outer = Tags{{"route", "/users"}, {"step", "parse"}}.apply();
  const auto inner = Tags{{"step", "query"}}.apply();
  EXPECT_EQ(current(), "route=/users step=query ");
  std::thread{[&outer, tags = Tags::current()] {
    EXPECT_EQ(current(), "");
    const auto scope = tags.apply();
    outer = {};
    EXPECT_EQ(current(), "route=/users step=query ");
  }}.join();
  EXPECT_EQ(current(), "step=query ");
}

TEST(Tags, OfAThreadThatHasEndedLeaveTheNextOneAlone) {
  Tags::Scope left_over;
  std::thread{[&] { left_over = Tags{{"thread", "first"}}.apply(); }}.join();
  std::thread{[&] {
    const auto scope = Tags{{"next", "yes"}}.apply();
    left_over = {};
    EXPECT_EQ(current(), "next=yes ");
  }}.join();
}

TEST(Tags, StayWithTheThreadThatForks) {
  auto scope = Tags{{"job", "7"}}.apply();
  const pid_t child = fork();
  if (child == 0) {
    const bool kept = current() == "job=7 ";
    scope = {};
    _exit(kept && current().empty() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

// With many rings a thread looks only at those of its CPU.
TEST(TagWatch, GivesEachSampleTheTagsOfItsMoment) {
  for (const size_t rings_per_cpu : {1, 9}) {
    std::mt19937 random{1};
    std::vector<std::pair<Tags::Scope, Tags::Entry>> open;
    open.emplace_back(Tags{{"a", "early"}}.apply(), Tags::Entry{"a", "early"});
    FakeRings rings{rings_per_cpu};
    const TagWatch watch{rings.heads()};
    std::map<uint64_t, std::map<std::string_view, std::string_view>> expected;
    for (int step = 0; step < 5000; step++) {
      if (random() % 8 == 0) {
        auto& tags = expected[rings.sample()];
        for (const auto& [scope, entry] : open) tags[entry.key] = entry.value;
      } else if (random() % 6 >= open.size()) {
        const Tags::Entry entry{std::string_view{"abc"}.substr(random() % 3, 1),
                                std::string_view{"0123456789"}.substr(random() % 10)};
        open.emplace_back(Tags{entry}.apply(), entry);
      } else {
        open.erase(open.begin() + static_cast<int>(random() % open.size()));
      }
    }
    for (const auto& [time, tags] : expected) {
      Tags whole;
      for (const auto& [key, value] : tags) whole = whole.with(key, value);
      ASSERT_EQ(text_of(watch.at(gettid(), time).value()), text_of(whole));
    }
  }
}

TEST(TagWatch, KeepsOnlyWhatSamplesMayNeed) {
  const TagRegistry& registry = per_process<TagRegistry>();
  FakeRings rings;
  TagWatch watch{rings.heads()}, slower{rings.heads()};
  int tid = 0;
  uint64_t time = 0;
  std::thread{[&] {
    tid = gettid();
    for (int request = 0; request < 20'000; request++) {
      const auto scope = Tags{{"id", std::to_string(request)}}.apply();
      if (request == 777) time = rings.sample();
    }
  }}.join();
  EXPECT_LT(registry.logged_bytes, 1000U);
  watch.forget_before(monotonic_now());
  EXPECT_EQ(text_of(slower.at(tid, time).value()), "id=777 ");
  slower.forget_before(monotonic_now());
  EXPECT_EQ(registry.logged_bytes, 0U);
  EXPECT_FALSE(registry.by_tid.contains(tid));
}

TEST(TagWatch, AdmitsWhatItHadToForget) {
  FakeRings rings;
  const TagWatch watch{rings.heads()};
  std::vector<uint64_t> times;
  for (int request = 0; request < 20'000; request++) {
    const std::string text = std::to_string(request) + std::string(1000, ' ');
    const auto scope = Tags{{text, text}}.apply();
    times.push_back(rings.sample());
  }
  EXPECT_LE(per_process<TagRegistry>().logged_bytes, size_t{32} << 20);
  EXPECT_EQ(watch.at(gettid(), times.front()), std::nullopt);
  EXPECT_THAT(text_of(watch.at(gettid(), times.back()).value()), testing::StartsWith("19999 "));
}

}  // namespace
}  // namespace libprof::test
