// A reader that gets no CPU, and a workload that knows its own times.

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <libprof/profile.hpp>
#include <libprof/recording.hpp>
#include <libprof/sampler.hpp>

#include "libprof/base/priority.hpp"
#include "test/support/recorded.hpp"

namespace libprof::test {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::HasSubstr;

std::string crowd() { return workload("crowd.c", "cc -O2 -g -pthread"); }

/// In milliseconds, of the stacks that reach the threads' first function.
struct Phases {
  explicit Phases(const Profile& profile) {
    for (const ProfileSum& sum : profile.sums()) {
      const std::vector<ProfileFrame> stack = profile.stack_of(sum);
      const auto has = [&stack](std::string_view name) {
        return std::ranges::count(stack, name, &ProfileFrame::function) > 0;
      };
      if (has("serve"))
        (has("early") ? early : late) += static_cast<double>(sum.weight.period) / 1e6;
    }
  }

  /// The samples leave out the kernel. The clock event also counts what a hypervisor takes, which a
  /// thread's own clock leaves out.
  void expect_total(double milliseconds) const {
    EXPECT_GT(early + late, 0.8 * milliseconds);
    EXPECT_LT(early + late, 1.5 * milliseconds);
  }
  double early_share() const { return early / (early + late); }

  double early = 0;
  double late = 0;
};

class Load : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE(may_sample(), "this user may not sample");
    crowd();
  }

  /// Whether an ordinary user's rings are large enough for a reserve.
  static bool has_locked_memory() {
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur / sysconf(_SC_NPROCESSORS_ONLN) >= 2 << 20;
  }

  /// Samples 800 ms of CPU time, and reads the rings only this often.
  static std::pair<Profile, SamplingSummary> read_every(std::chrono::milliseconds pause) {
    Command command{{"sh", "-c", "exec " + crowd() + " 1 800 >/dev/null"}};
    Sampler sampler{
        "cpu-clock:u", Target::command(command), {.call_graph = {CallGraph::Mode::unwind}}};
    ProfileBuilder builder{sampler.events(), {.inlined_calls = false}};
    Recorded stream;
    command.start();
    for (auto due = std::chrono::steady_clock::now() + pause; !command.try_wait(); usleep(5000))
      if (std::chrono::steady_clock::now() > due) {
        sampler.drain(stream.collector());
        due += pause;
      }
    sampler.flush(stream.collector());
    EXPECT_TRUE(stream.in_time_order());
    for (const OwnedRecord& record : stream.records) builder.add(*record);
    return {builder.snapshot(), sampler.summary()};
  }
};

TEST_F(Load, AReaderThatIsKeptWaitingGetsALowerRateWithTheRightWeights) {
  REQUIRE(has_locked_memory(), "needs a `ulimit -l` of 2 MiB for each CPU");
  as_nobody([] {
    const rlimit no_higher_priority{};
    setrlimit(RLIMIT_NICE, &no_higher_priority);
    for (const std::chrono::milliseconds pause : {300ms, 60'000ms}) {
      const auto [profile, summary] = read_every(pause);
      const Phases phases{profile};
      phases.expect_total(800);
      EXPECT_NEAR(phases.early_share(), 0.25, 0.1);
      EXPECT_LT(summary.lost(), 32U);
      EXPECT_LT(profile.lost(), 32U);
      if (pause > 1s) {
        EXPECT_THAT(summary.warnings, Contains(HasSubstr("was sampled at only")));
      }
    }
  });
}

TEST_F(Load, TheTotalHoldsWithLittleLockedMemory) {
  as_nobody([] {
    const rlimit little{256 << 10, 256 << 10};
    setrlimit(RLIMIT_MEMLOCK, &little);
    const auto [profile, summary] = read_every(60s);
    Phases{profile}.expect_total(800);
    EXPECT_GT(summary.lost() + summary.thinned, 2500U);
  });
}

/// The tools, where each of their threads is one among the workload's.
class Crowd : public Load, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    Load::SetUp();
    REQUIRE(!has_address_sanitizer, "a sanitized reader needs more CPU than the workload leaves");
    REQUIRE(GetParam() ? has_locked_memory() : can_raise_thread_priority(),
            GetParam() ? "needs a `ulimit -l` of 2 MiB for each CPU" : "needs CAP_SYS_NICE");
  }

  /// Returns the milliseconds of CPU time that the workload reports.
  double run_crowd(const std::string& tool, Words arguments, const Words& workload) {
    arguments.insert(arguments.end(), {"-e", "cpu-clock:u", "--", crowd()});
    arguments.insert(arguments.end(), workload.begin(), workload.end());
    const Outcome outcome =
        run_tool(tool, arguments, {.folder = folder.path(), .as_nobody = GetParam()});
    EXPECT_EQ(outcome.status, 0) << outcome;
    const Words times = words_of(outcome.out);
    return std::stod(times.at(0)) + std::stod(times.at(1));
  }

  ScratchFolder folder;
};

TEST_P(Crowd, RecordKeepsUpWith200BusyThreads) {
  const double used = run_crowd("record", {"-N", "--call-graph", "unwind"}, {"200", "2000"});
  const Profile profile = Profile::open(folder / "perf.data");
  Phases{profile}.expect_total(used);
  if (GetParam()) return;
  EXPECT_NEAR(Phases{profile}.early_share(), 0.25, 0.05);
  EXPECT_LT(profile.lost() * 100, profile.events()[0].total.samples);
}

TEST_P(Crowd, ProfileKeepsUpWithDeepStacksAt5Kilohertz) {
  const double used =
      run_crowd("profile", {"-F", "5000", "-o", "deep.folded"}, {"6", "1000", "200"});
  const Phases phases{Profile::open(folder / "deep.folded")};
  phases.expect_total(used);
  EXPECT_NEAR(phases.early_share(), 0.25, 0.15);
}

INSTANTIATE_TEST_SUITE_P(AsNobody, Crowd, testing::Bool());

}  // namespace
}  // namespace libprof::test
