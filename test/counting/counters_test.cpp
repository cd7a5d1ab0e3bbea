#include <fcntl.h>
#include <gmock/gmock.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <latch>
#include <thread>

#include <libprof/command.hpp>
#include <libprof/counters.hpp>
#include <libprof/event.hpp>

#include "libprof/base/files.hpp"
#include "libprof/base/thread.hpp"
#include "libprof/opening/diagnosis.hpp"
#include "test/counting/known_work.hpp"
#include "test/support/process.hpp"

namespace {
thread_local size_t allocations = 0;
}  // namespace

// Out of line, or GCC takes the pair of malloc and delete for a mismatch.
[[gnu::noinline]] void* operator new(size_t size) {
  allocations++;
  if (void* memory = malloc(size ? size : 1)) return memory;
  throw std::bad_alloc{};
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t) noexcept { free(memory); }

namespace libprof::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

auto faults(double count, double more = 3) {
  return AllOf(testing::Ge(count), testing::Le(count + more + sanitizer_faults));
}

bool kernel_is_hidden() { return HostPolicy::current().paranoid > 1; }

TEST(Counters, CountFreshPagesAsRootAndAsNobody) {
  const auto check = [] {
    FreshPages pages{3000};
    libprof::Counters counters{"task-clock,page-faults"};
    libprof::Counts counts = counters.measure([&] { pages.touch(); });
    EXPECT_THAT(counts["page-faults"].value(), faults(3000));
    EXPECT_GT(counts["TASK-CLOCK"].value(), 0);
    EXPECT_EQ(counters.descriptors().size(), 1U);
    EXPECT_THAT(testing::PrintToString(counts), HasSubstr("3,00"));
  };
  check();
  as_nobody(check);
}

TEST(Counters, EveryMemberOfAForcedGroupCounts) {
  Counters counters{"{task-clock,page-faults},minor-faults"};
  EXPECT_EQ(counters.descriptors().size(), 2U);
  FreshPages pages{500};
  counters.start();
  pages.touch();
  counters.stop();
  EXPECT_THAT(counters.read()["page-faults"].value(), faults(500, 10));
}

TEST(Counters, StartAndStopAccumulateAndResetForgetsTheTimesToo) {
  Counters counters{"page-faults,task-clock"};
  EXPECT_THAT(counters.read()[0].reason(), HasSubstr("never started"));
  for (int turn = 0; turn < 2; turn++) {
    counters.start();
    FreshPages{100}.touch();
    burn(20);
    counters.stop();
    counters.measure([] { FreshPages{1000}.touch(); });
  }
  EXPECT_THAT(counters.read()[0].value(), faults(200, 20));
  EXPECT_GE(counters.read()[0].time_enabled(), std::chrono::milliseconds{35});
  counters.reset();
  EXPECT_EQ(counters.read()[0].value(), 0);
  EXPECT_EQ(counters.read()[0].time_enabled().count(), 0);
}

TEST(Counters, MeasurementsNestSurviveExceptionsAndDoNotAllocate) {
  Counters counters{"page-faults,task-clock,duration_time,user_time"};
  for (int i = 0; i < 10; i++)
    EXPECT_THROW(counters.measure([] { throw std::range_error{""}; }), std::range_error);
  const size_t before = allocations;
  Counts inner;
  const Counts outer = counters.measure([&] {
    FreshPages{100}.touch();
    inner = counters.measure([] { FreshPages{50}.touch(); });
  });
  counters.start();
  const double read = counters.read()["page-faults"].value();
  counters.stop();
  EXPECT_EQ(allocations, before);
  EXPECT_THAT(outer[0].value(), faults(150, 10));
  EXPECT_THAT(inner[0].value(), faults(50));
  EXPECT_LT(read, 5);
  EXPECT_GT(outer.elapsed(), inner.elapsed());
}

TEST(Counters, CalibrationSubtractsTheCostOfMeasuring) {
  Counters counters{"task-clock"};
  EXPECT_GT(counters.calibrate()[0].value(), 0);
  const Count count = counters.measure([] { burn(5); })[0];
  EXPECT_LT(count.value() * 1e6, count.raw() - 1);
  EXPECT_GT(count.value(), 4);
}

TEST(Counters, ARegionInAnotherThreadIsNotCounted) {
  const auto work = [] { FreshPages{1000}.touch(); };
  Counters own{"page-faults"};
  Counters whole{"page-faults", Target::this_process()};
  std::thread{[&, opener = gettid()] {
    for (const Counts& counts : {own.measure(work), own.measure_exactly(work)}) {
      EXPECT_EQ(counts[0].status(), CountStatus::not_counted);
      EXPECT_THAT(counts[0].reason(), HasSubstr("only the thread that opened it"));
    }
    EXPECT_THAT(whole.measure(work)[0].value(), faults(1000, 100));
    EXPECT_TRUE(Counters("page-faults", Target::thread(opener)).measure(work)[0].has_value());
  }}.join();
  EXPECT_THAT(own.measure(work)[0].value(), faults(1000, 50));
}

TEST(Counters, ANewThreadIsNotTakenForTheEndedOneThatOpenedThem) {
  std::optional<Counters> counters;
  std::thread{[&] { counters.emplace("page-faults"); }}.join();
  std::thread{[&] {
    EXPECT_THAT(counters->measure([] {})[0].reason(), HasSubstr("another thread"));
  }}.join();
}

// A forked child has such a copy.
TEST(Counters, StopWithTheirOwnerAlthoughACopyOfTheirDescriptorLivesOn) {
  std::optional<Counters> counters{"page-faults"};
  counters->start();
  const Descriptor copy{dup(counters->descriptors()[0][0])};
  counters.reset();
  FreshPages{1000}.touch();
  uint64_t words[4] = {};
  ASSERT_EQ(read(copy.get(), words, sizeof words), sizeof words);
  EXPECT_LT(words[3], 500);
}

TEST(Counters, TryOpenSurvivesAResolverThatThrowsItsOwn) {
  const auto refuse = [](std::string_view) -> std::vector<Event> {
    throw std::range_error{"none left"};
  };
  const CounterOptions options{.resolvers = {{"uprobe", refuse}}};
  const Counts counts =
      Counters::try_open("uprobe:a:b,task-clock", Target::this_thread(), options).measure([] {});
  EXPECT_THAT(counts[0].reason(), HasSubstr("none left"));
  EXPECT_TRUE(counts[1].has_value());
}

TEST(Counters, AThreadHasItsOwnUnlessInheritingIsChosen) {
  const auto work = [] { std::thread{[] { FreshPages{1000}.touch(); }}.join(); };
  EXPECT_LT(Counters{"page-faults"}.measure(work)[0].value(), 100 + sanitizer_faults);
  Counters inheriting{"page-faults", Target::this_thread().inheriting(Inherit::all)};
  EXPECT_THAT(inheriting.measure(work)[0].value(), faults(1000, 100));
}

TEST(Counters, ThisProcessIsItsThreadsPresentAndFutureButNotTheLibrarys) {
  std::latch go{1}, named{1};
  const auto later = [&](size_t pages) {
    go.wait();
    FreshPages{pages}.touch();
  };
  std::thread present{later, 1000};
  LibraryThread own = start_thread("libprof-test", [&] {
    named.count_down();
    later(4000);
  });
  named.wait();
  Counters counters{"page-faults,task-clock", Target::this_process()};
  counters.start();
  go.count_down();
  std::thread{later, 2000}.join();
  present.join();
  own.join();
  EXPECT_THAT(counters.read()[0].value(), faults(3000, 200));
  std::vector<double> by_thread;
  for (const CountsPart& part : counters.read_by(Breakdown::thread))
    if (part.counts[0].value() > 0) by_thread.push_back(part.counts[0].value());
  EXPECT_THAT(by_thread, testing::UnorderedElementsAre(faults(2000, 150), faults(1000, 50)));
  EXPECT_THAT(error_of([&] { counters.read_by(Breakdown::cpu); }), HasSubstr("`Target::all_cpus`"));
}

TEST(Counters, ATaskOnSeveralCpusIsSummedNotScaled) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cpus;
  for (const int cpu : CpuList::online())
    if (CPU_ISSET(cpu, &allowed) && cpus.size() < 2) cpus.push_back(cpu);
  REQUIRE(cpus.size() == 2, "needs two CPUs");
  Counters all{"page-faults", Target::this_thread().on_cpus(CpuList::online())};
  Counters one{"page-faults", Target::this_thread().on_cpus(CpuList{{cpus[0]}})};
  all.start();
  one.start();
  for (const int cpu : cpus) {
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    sched_setaffinity(0, sizeof only, &only);
    FreshPages{1000}.touch();
  }
  const Count whole = all.read()[0], part = one.read()[0];
  sched_setaffinity(0, sizeof allowed, &allowed);
  EXPECT_THAT(whole.value(), faults(2000, 20));
  EXPECT_EQ(whole.status(), CountStatus::counted);
  EXPECT_THAT(part.value(), faults(1000, 20));
  EXPECT_LT(part.time_running(), part.time_enabled());
}

TEST(Counters, AForkedChildLeavesTheParentsAlone) {
  std::optional<Counters> counters{std::in_place, "page-faults"};
  counters->start();
  as_nobody([&] {
    counters->stop();
    EXPECT_THAT(counters->read()[0].reason(), HasSubstr("forked"));
    counters.reset();
  });
  counters->reset();
  FreshPages{1000}.touch();
  EXPECT_THAT(counters->read()[0].value(), faults(1000, 50));
}

TEST(Counters, ACountThatCanOnlyBeZeroIsNoMeasurement) {
  EXPECT_THAT(error_of([] { Counters{"context-switches:u"}; }), HasSubstr("always 0"));
  REQUIRE(kernel_is_hidden(), "everyone may observe the kernel here");
  as_nobody([] {
    Counters counters = Counters::try_open("context-switches,page-faults");
    const Counts counts = counters.measure([] { usleep(100); });
    EXPECT_EQ(counts[0].status(), CountStatus::not_permitted);
    EXPECT_THAT(counts[0].reason(), HasSubstr("kernel.perf_event_paranoid=1"));
    EXPECT_EQ(counts["page-faults"].label(), "page-faults:u");
    EXPECT_THAT(counters.warnings(), testing::Contains(HasSubstr("only user space")));
    EXPECT_THAT(default_counter_events(), Not(HasSubstr("context-switches")));
    EXPECT_THAT(error_of([] { Counters{"page-faults:k"}; }), HasSubstr("paranoid"));
  });
}

TEST(Counters, TryOpenCountsWhatItCan) {
  Counters counters = Counters::try_open("page-fautls,{task-clock,cpu-clock},nopmu/a=1,b=2/",
                                         Target::this_thread(), {.metrics = "no_such_metric"});
  const Counts counts = counters.measure([] {});
  ASSERT_EQ(counts.size(), 4U);
  EXPECT_THAT(counts[0].reason(), HasSubstr("page-faults"));
  EXPECT_EQ(counts[0].value_or(-1), -1);
  EXPECT_TRUE(counts["cpu-clock"].has_value());
  EXPECT_THAT(counters.warnings(), testing::Contains(HasSubstr("no_such_metric")));
  Counters nowhere = Counters::try_open("page-faults", Target::process(0x7fffffff));
  EXPECT_THAT(nowhere.measure([] {})[0].reason(), HasSubstr("no process"));
}

TEST(Counters, GiveTheMetricsThatWereAskedFor) {
  Counters counters{"", Target::this_thread(), {.metrics = "twice = 2 * faults,CPUs_utilized"}};
  const auto metrics = counters.measure([] { FreshPages{1000}.touch(); }).metrics();
  ASSERT_EQ(metrics.size(), 2U);
  EXPECT_THAT(metrics[0].value.value(), faults(2000, 10));
  EXPECT_THAT(metrics[1].value.value(), AllOf(testing::Gt(0), testing::Lt(1.1)));
}

TEST(Counters, AHundredThousandCyclesLeakNothing) {
  REQUIRE(!has_address_sanitizer, "the sanitizer makes mappings of its own");
  const Counters keeps_the_kernels_hooks_on{"page-faults"};
  const auto footprint = [] {
    return std::pair{list_folder("/proc/self/fd"), lines_of(contents_of("/proc/self/maps")).size()};
  };
  const EventList events = parse_events(
      Counters::try_open("instructions:u").reads_in_user_space() ? "cycles:u" : "page-faults:u");
  const auto before = footprint();
  for (int cycle = 0; cycle < 100'000; cycle++) Counters{events};
  EXPECT_EQ(footprint(), before);
}

TEST(Opening, NamesTheMissingPmu) {
  REQUIRE(!HostPolicy::current().has_core_pmu, "this machine has a PMU");
  EXPECT_THAT(error_of([] { Counters{"cycles"}; }),
              AllOf(HasSubstr("no hardware PMU"), HasSubstr("cpu-clock")));
  EXPECT_EQ(Counters::try_open("cycles").read()[0].status(), CountStatus::not_supported);
}

TEST(Opening, NamesTheDescriptorLimit) {
  as_nobody([] {
    const rlimit few{16, 16};
    setrlimit(RLIMIT_NOFILE, &few);
    std::string events = "faults";
    for (int i = 0; i < 20; i++) events += ",faults";
    EXPECT_THAT(error_of([&] { Counters{events}; }), HasSubstr("limit of 16 open files"));
  });
}

TEST(Opening, DoesNotOfferCapPerfmonAgainstDebiansLevel) {
  Attr attr;
  attr->type = PERF_TYPE_SOFTWARE;
  const auto reason = [&](int paranoid) {
    return open_failure_reason(attr, {.cpu = 0}, EACCES, {.paranoid = paranoid});
  };
  EXPECT_THAT(reason(2), AllOf(HasSubstr("paranoid=0"), HasSubstr("CAP_PERFMON")));
  EXPECT_THAT(reason(3), AllOf(HasSubstr("paranoid=0"), HasSubstr("CAP_SYS_ADMIN"),
                               Not(HasSubstr("CAP_PERFMON"))));
}

TEST(Opening, KnowsTheTracepointsThatUserSpaceAloneWouldNeverCount) {
  const auto only_in_kernel = [](const char* system, const std::string& field) {
    return happens_only_in_kernel(
        Tracepoint::parse(system, "name: x\nID: 1\nformat:\n\tfield:unsigned long " + field +
                                      ";\toffset:8;\tsize:8;\tsigned:0;\n"));
  };
  EXPECT_TRUE(only_in_kernel("sched", "pid"));
  EXPECT_TRUE(only_in_kernel("raw_syscalls", "id"));
  EXPECT_FALSE(only_in_kernel("syscalls", "fd"));
  EXPECT_FALSE(only_in_kernel("probe_app", "__probe_ip"));
}

TEST(Opening, NotesWhatAPmuLacks) {
  const auto msr = PmuCatalog::from_sysfs().find("msr");
  REQUIRE(msr && HostPolicy::current().privileged, "needs root and the msr PMU");
  OpenRequest request{.pmu = msr};
  request.attr->type = msr->type();
  request.attr->exclude_guest = true;
  ASSERT_TRUE(Opener{Target::this_thread()}.try_open(request, {.tid = gettid()}));
  EXPECT_TRUE(msr->lacks(PmuFeature::exclude_guest));
  EXPECT_FALSE(msr->lacks(PmuFeature::build_id));
}

TEST(Opening, NamesASeccompFilter) {
  as_nobody([] {
    sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                          BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                          BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const sock_fprog filter{std::size(code), code};
    ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
    EXPECT_THAT(error_of([] { Counters{"task-clock"}; }),
                AllOf(HasSubstr("seccomp"), HasSubstr("--cap-add")));
  });
}

TEST(Opening, NamesAnotherUsersProcessAndTargetsThatDoNotExist) {
  const auto error = [](const Target& target) {
    return error_of([&] { Counters{"faults", target}; });
  };
  EXPECT_THAT(error(Target::cpus(CpuList{{60000}})), HasSubstr("CPU 60000 is not online"));
  EXPECT_THAT(error(Target::cgroup("no/such/group")), HasSubstr("no/such/group"));
  EXPECT_THAT(error_of([] { Target::process(-1); }), HasSubstr("no process id"));
  EXPECT_THAT(error_of([] { Target::user("no such user"); }), HasSubstr("no user"));
  REQUIRE(geteuid() == 0, "needs root, to have two users");
  as_nobody([&] { EXPECT_THAT(error(Target::process(getppid())), HasSubstr("another user")); });
}

TEST(Command, IsCountedFromItsExecWithItsChildren) {
  const std::string busy = workload("busy.c", "cc -O2 -pthread");
  const Descriptor null{open("/dev/null", O_WRONLY | O_CLOEXEC)};
  const auto count = [&](const std::string& script, Inherit inherit) {
    Command command{{"sh", "-c", script + "; exit 3"}, {.output = null.get()}};
    Counters counters{"page-faults,task-clock", Target::command(command).inheriting(inherit)};
    const CommandResult result = command.wait();
    EXPECT_EQ(result.status, 3);
    EXPECT_EQ(counters.read().elapsed(), result.elapsed);
    EXPECT_EQ(counters.read()["user_time"].value(), result.user_time.count());
    return counters.read()[0].value();
  };
  EXPECT_NEAR(count(busy + " faults 5001", Inherit::all) - count(busy + " faults 1", Inherit::all),
              5000, 50);
  EXPECT_LT(count(busy + " faults 5001", Inherit::none), 1000);
}

TEST(Command, ThatIsNeverStartedDoesNotRunAndOneThatRunsDiesWithItsOwner) {
  const ScratchFolder folder;
  int pid = Command{{"touch", folder / "ran"}}.pid();
  EXPECT_FALSE(exists(folder / "ran"));
  EXPECT_EQ(kill(pid, 0), -1);
  {
    Command sleeper{{"sleep", "100"}};
    sleeper.start();
    pid = sleeper.pid();
    EXPECT_FALSE(sleeper.try_wait());
    EXPECT_THAT(error_of([&] { Target::command(sleeper); }), HasSubstr("already running"));
  }
  EXPECT_EQ(kill(pid, 0), -1);
}

TEST(Command, ThatIsHeldKeepsOnlyTheDescriptorsThatItsProgramWillHave) {
  int closing[2], inherited[2];
  ASSERT_EQ(pipe2(closing, O_CLOEXEC) | pipe(inherited), 0);
  const Command held{{"true"}};
  close(closing[1]);
  close(inherited[1]);
  const Descriptor ended{closing[0]}, open{inherited[0]};
  const auto has_ended = [](const Descriptor& pipe) {
    pollfd watched{.fd = pipe.get()};
    return poll(&watched, 1, 0) == 1;
  };
  EXPECT_TRUE(eventually([&] { return has_ended(ended); }));
  EXPECT_FALSE(has_ended(open));
}

TEST(Command, RunsAProgramByItsDescriptorAndRefusesAClosedStream) {
  Descriptor program = open_regular_file(find_program("sh"));
  const int fd = program.get();
  EXPECT_EQ((Command{{"/proc/self/fd/" + std::to_string(fd), "-c", "exit 3"}}.wait().status), 3);
  program = {};
  EXPECT_THAT(error_of([&] { Command({"true"}, {.output = fd}); }), HasSubstr("it is not open"));
}

TEST(Command, ThatTheHostHasReapedSaysSoEachTime) {
  Command command{{"true"}};
  command.start();
  waitpid(command.pid(), nullptr, 0);
  for (int attempt = 0; attempt < 2; attempt++)
    EXPECT_THAT(error_of([&] { command.wait(); }), HasSubstr("something else has reaped it"));
}

TEST(Command, SaysWhyItCannotRun) {
  const ScratchFolder folder;
  const auto error = [](const std::string& name) {
    return error_of([&] { Command{{name}}.wait(); });
  };
  EXPECT_THAT(error("no-such-command"), HasSubstr("no such command in PATH"));
  EXPECT_THAT(error("ls -l"), HasSubstr("separate words"));
  const std::string script = folder.write("script", "#!/bin/sh\r\ntrue\r\n");
  EXPECT_THAT(error(script), HasSubstr("not executable"));
  chmod(script.c_str(), 0755);
  EXPECT_THAT(error(script), HasSubstr("CRLF"));
}

}  // namespace
}  // namespace libprof::test
