#include <fcntl.h>
#include <gmock/gmock.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <random>

#include <libprof/sampler.hpp>

#include "libprof/base/descriptor.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/thread.hpp"
#include "libprof/sampling/merge_queue.hpp"
#include "libprof/sampling/running.hpp"
#include "libprof/sampling/sampling_plan.hpp"
#include "libprof/tasks/task_table.hpp"
#include "test/counting/known_work.hpp"
#include "test/support/recorded.hpp"

namespace libprof::test {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Sampling : public testing::Test {
 protected:
  void SetUp() override { REQUIRE(may_sample(), "this user may not open perf events"); }

  void sample(const Words& words, std::string_view event, const SamplerOptions& options = {}) {
    const Descriptor nowhere{open("/dev/null", O_WRONLY | O_CLOEXEC)};
    Command command{words, {.output = nowhere.get()}};
    Sampler sampler{event, Target::command(command), options};
    summary = sampler.summary(sampler.run(command, seen.collector()));
    seen.events = sampler.events();
  }

  void follow_to_the_end(Sampler& sampler) {
    while (!sampler.ended()) sampler.poll(100ms, seen.collector());
    summary = sampler.summary();
  }

  static void touch_pages(size_t count) { FreshPages{count}.touch(); }

  static std::chrono::nanoseconds thread_time() {
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return std::chrono::seconds{now.tv_sec} + std::chrono::nanoseconds{now.tv_nsec};
  }

  /// Asking for the time lets the scheduler switch between its ticks, so this seldom asks.
  static void spin_in_user_space(std::chrono::nanoseconds time) {
    volatile int sink = 0;
    for (const auto end = thread_time() + time; thread_time() < end;)
      for (int i = 0; i < 10'000'000; i++) sink = sink ^ i;
  }

  Recorded seen;
  SamplingSummary summary;
};

TEST_F(Sampling, MergesThreadsAndChildrenInTimeOrder) {
  sample(busy("threads", 150), "cpu-clock", {.frequency = 2000});
  EXPECT_NEAR(seen.samples_in("busy"), 900, 200);
  EXPECT_TRUE(seen.in_time_order());
  EXPECT_EQ(seen.count(RecordType::exit), 3);
  EXPECT_EQ(summary.samples, seen.samples().size());
  EXPECT_EQ(summary.lost_to_full_ring, 0);
  EXPECT_NEAR(*summary.sampled_time / 1.0ms / (*summary.cpu_time / 1.0ms), 1, 0.25);
}

TEST_F(Sampling, PicksAnEventThatWorksForAnyUser) {
  const Words words = busy("spin", 50);
  as_nobody([&] {
    sample(words, "");
    EXPECT_THAT(seen.events[0].name, testing::ContainsRegex("cycles|cpu-clock"));
    EXPECT_GT(seen.samples_in("busy"), 50);
    EXPECT_NO_THROW(
        Sampler("cpu-clock:u", Target::this_thread(), {.call_graph = {CallGraph::Mode::fp}}));
    if (may_sample_kernel()) return;
    EXPECT_THAT(seen.events[0].name, testing::ContainsRegex("[:/]P?u"));
    EXPECT_THAT(summary.warnings, Contains(HasSubstr("only user space")));
  });
}

TEST_F(Sampling, AttachesAfterTheMainThreadHasLeft) {
  const Process process{busy("orphan", 400)};
  const std::string maps = "/proc/" + std::to_string(process.pid()) + "/maps";
  ASSERT_TRUE(is_ready(process) && eventually([&] { return contents_of(maps).empty(); }));
  libprof::Sampler sampler{
      "cpu-clock", libprof::Target::process(process.pid()), {.frequency = 999}};
  follow_to_the_end(sampler);
  EXPECT_GT(seen.samples_in("busy"), 0.8 * (*summary.cpu_time / 1ms));
  EXPECT_THAT(seen.thread_names(), ElementsAre("busy"));
  EXPECT_TRUE(seen.in_time_order());
}

TEST_F(Sampling, AttachesToThreadsThatEachStartTheNext) {
  const Process process{busy("chain", 400)};
  ASSERT_TRUE(is_ready(process));
  Sampler sampler{"cpu-clock", Target::process(process.pid()), {.frequency = 10'000}};
  follow_to_the_end(sampler);
  const double used = *summary.cpu_time / 1.0ms;
  EXPECT_GT(used, 50);
  EXPECT_GT(seen.samples_in("busy"), 0.6 * 10 * used) << testing::PrintToString(summary.warnings);
  EXPECT_LT(seen.samples().size(), 1.2 * 10 * used);
}

TEST_F(Sampling, CountsLossAtTheVeryEndThatHasNoRecord) {
  Sampler sampler{"page-faults:u", Target::this_thread(), {.period = 1, .ring_size = 4096}};
  REQUIRE(sampler.events()[0].attr->read_format & (1U << 4), "PERF_FORMAT_LOST needs Linux 6.0");
  touch_pages(3000);
  sampler.stop();
  sampler.drain(seen.collector());
  summary = sampler.summary();
  EXPECT_EQ(seen.count(RecordType::lost), 0);
  EXPECT_NEAR(summary.samples + summary.lost_to_full_ring, 3000, 30);
  EXPECT_EQ(summary.dropped_by_kernel, 0);
  EXPECT_EQ(seen.records.back()->lost_samples(), summary.lost_to_full_ring);
  EXPECT_THAT(summary.warnings, Contains(HasSubstr("was full")));
}

TEST_F(Sampling, CountsLossThatHasARecordOnce) {
  Sampler sampler{"page-faults:u", Target::this_thread(), {.period = 1, .ring_size = 4096}};
  touch_pages(3000);
  sampler.drain([](const Record&) {});
  touch_pages(1);
  sampler.stop();
  sampler.drain(seen.collector());
  summary = sampler.summary();
  // The reader's own faults may fill the ring again, and a sanitizer makes many.
  EXPECT_GE(seen.count(RecordType::lost), 1);
  EXPECT_NEAR(summary.samples + summary.lost(), 3000, has_address_sanitizer ? 500 : 100);
}

TEST_F(Sampling, NeverFillsItsRingAtTheHighestRate) {
  sample(busy("spin", 300), "cpu-clock",
         {.frequency = SamplerOptions::highest_frequency, .call_graph = {CallGraph::Mode::fp}});
  EXPECT_EQ(summary.lost_to_full_ring, 0);
  EXPECT_GT(summary.samples, 300);
  if (summary.dropped_by_kernel > 0) {
    EXPECT_THAT(summary.warnings, Contains(HasSubstr("although the ring had room")));
    EXPECT_EQ(seen.records.back()->lost_samples(), summary.dropped_by_kernel);
  }
}

TEST_F(Sampling, LeavesTheKernelTimeOfItsOwnThreadsOut) {
  std::latch opened{1};
  LibraryThread helper = start_thread("libprof-test", [&] {
    opened.wait();
    const Descriptor zeros{open("/dev/zero", O_RDONLY | O_CLOEXEC)};
    std::vector<char> buffer(1 << 20);
    while (thread_time() < 300ms && read(zeros.get(), buffer.data(), buffer.size()) > 0) continue;
  });
  Sampler own{"cpu-clock:u", Target::this_process()};
  opened.count_down();
  helper.join();
  spin_in_user_space(200ms);
  own.stop();
  summary = own.summary();
  EXPECT_LT(summary.cpu_time.value(), 450ms);
  EXPECT_LT(summary.unseen_kernel_time.value(), summary.cpu_time.value() / 4);
}

TEST_F(Sampling, ShowsKernelTimeThatItMayNotSee) {
  const Words words = busy("system", 200);
  as_nobody([&] {
    sample(words, may_sample_kernel() ? "cpu-clock:u" : "cpu-clock");
    EXPECT_GT(*summary.unseen_kernel_time, 120ms);
    EXPECT_THAT(summary.warnings, Not(Contains(HasSubstr("the samples cover"))));
    if (may_sample_kernel()) return;
    EXPECT_THAT(summary.warnings, Contains(HasSubstr("was spent in the kernel")));
  });
}

TEST_F(Sampling, DoesNotTakeSamplesThatWaitInTheRingsForMissing) {
  Sampler sampler{"cpu-clock:u", Target::this_thread()};
  spin_in_user_space(60ms);
  summary = sampler.summary();
  EXPECT_EQ(summary.samples, 0);
  EXPECT_GT(*summary.sampled_time, 5ms);
  EXPECT_THAT(summary.warnings, Not(Contains(HasSubstr("the samples cover"))));
  sampler.flush([&](const Record& record) {
    if (seen.records.size() % 100 == 0) summary = sampler.summary();
    seen.add(record);
  });
  EXPECT_GE(seen.samples().size(), 20);
  EXPECT_TRUE(seen.in_time_order());
}

TEST_F(Sampling, DescribesTheKernel) {
  REQUIRE(may_sample_kernel(), "this user may not sample the kernel");
  sample(busy("system", 100), "cpu-clock");
  EXPECT_GT(seen.samples_in("[kernel.kallsyms]"), 250);
}

TEST_F(Sampling, WarnsWhenShortProcessesEscapeALowFrequency) {
  sample(busy("forks", 200), "cpu-clock", {.frequency = 5});
  EXPECT_GT(*summary.cpu_time, 200ms);
  // The kernel may hand a timer from task to task, and then nothing escapes.
  if (*summary.sampled_time < *summary.cpu_time / 2) {
    EXPECT_THAT(summary.warnings, Contains(HasSubstr("the samples cover")));
  }
  sample(busy("forks", 50), "cpu-clock", {.frequency = 1});
  EXPECT_THAT(summary.warnings, Contains(HasSubstr("the samples cover 0 ms")));
}

TEST_F(Sampling, RefusesARingSmallerThanASampleAndShrinksADefaultOne) {
  const SamplerOptions dwarf{.call_graph = {CallGraph::Mode::dwarf}};
  SamplerOptions tiny = dwarf;
  tiny.ring_size = 4096;
  REQUIRE(page_size() == 4096, "one page holds a sample");
  EXPECT_THAT(error_of([&] { Sampler("cpu-clock", Target::this_thread(), tiny); }),
              HasSubstr("cannot hold one sample"));
  as_nobody([&] {
    const rlimit none{};
    setrlimit(RLIMIT_MEMLOCK, &none);
    if (read_value("/proc/sys/kernel/perf_event_paranoid") == "-1") return;
    EXPECT_THAT(
        error_of([] { Sampler("cpu-clock", Target::this_thread(), {.ring_size = 1 << 30}); }),
        HasSubstr("locked memory"));
    EXPECT_NO_THROW(Sampler("cpu-clock", Target::this_thread(), dwarf));
  });
}

TEST_F(Sampling, KeepsOnlyTheValidPartOfAStackDump) {
  sample(busy("spin", 30), "cpu-clock:u", {.call_graph = CallGraph::parse("dwarf,65528")});
  ASSERT_GT(seen.samples().size(), 30);
  for (const Sample& sample : seen.samples()) {
    const UserStack stack = sample.user_stack().value();
    EXPECT_LT(stack.bytes.size(), stack.capacity);
    EXPECT_LE(stack.capacity, stack.bytes.size() + 8);
  }
  seen = {};
  sample(busy("spin", 10), "cpu-clock:u", {.call_graph = CallGraph::parse("dwarf,64")});
  EXPECT_EQ(seen.samples().at(10).user_stack()->bytes.size(), 64);
  EXPECT_EQ(seen.samples().at(10).user_stack()->capacity, 64);
}

TEST_F(Sampling, RefusesToInheritAnEventOfTheUprobePmu) {
  const auto type = read_value("/sys/bus/event_source/devices/uprobe/type");
  REQUIRE(type, "this kernel has no uprobe PMU");
  Attr attr;
  attr->type = std::stoi(*type);
  attr->config1 = reinterpret_cast<uint64_t>("/proc/self/exe");
  EXPECT_THAT(error_of([&] { Sampler(Event{attr, "probe"}, Target::this_process()); }),
              HasSubstr("define the probe in tracefs"));
}

TEST_F(Sampling, HonoursTheFixedPeriodOfASoftwareEvent) {
  const FreshPages pages{3000};
  Sampler sampler{"page-faults:u", Target::this_thread(), {.period = 100, .enabled = false}};
  sampler.start();
  pages.touch();
  sampler.stop();
  sampler.flush(seen.collector());
  EXPECT_EQ(seen.samples().size(), 30);
}

TEST_F(Sampling, StartsAndStopsEventsByName) {
  Sampler sampler{
      "page-faults:u,minor-faults:u", Target::this_thread(), {.period = 1, .enabled = false}};
  touch_pages(1000);
  sampler.start("minor-faults:u");
  touch_pages(500);
  sampler.stop();
  touch_pages(1000);
  sampler.drain(seen.collector());
  EXPECT_NEAR(seen.samples().size(), 500, 10);
  for (const OwnedRecord& record : seen.records)
    EXPECT_EQ(record->event_index(), record->sample() ? 1 : 0);
  EXPECT_THAT(error_of([&] { sampler.start("cycles"); }), HasSubstr("no event named 'cycles'"));
}

TEST_F(Sampling, GivesSettledRecordsInOnePollAndWakesItsDescriptor) {
  Sampler sampler{"page-faults:u", Target::this_thread(), {.period = 1, .ring_size = 64 << 10}};
  touch_pages(10);
  sampler.poll(30ms, seen.collector());
  EXPECT_GE(seen.samples().size(), 10);
  touch_pages(1000);
  pollfd ready{.fd = sampler.fd(), .events = POLLIN};
  EXPECT_EQ(poll(&ready, 1, 0), 1);
}

TEST_F(Sampling, SamplesAGroupByItsLeader) {
  sample(busy("faults", 20'000), "{cpu-clock/period=200000/,page-faults}:S");
  ASSERT_EQ(seen.events[0].group_size, 2);
  std::map<uint64_t, uint64_t> faults_by_id;
  for (const Sample& sample : seen.samples()) {
    const ReadValues::Value faults = sample.values().value()[1];
    faults_by_id[*faults.id] = faults.count;
  }
  uint64_t faults = 0;
  for (const auto& [id, count] : faults_by_id) faults += count;
  EXPECT_NEAR(faults, 20'000, 4000);
  for (const OwnedRecord& record : seen.records) EXPECT_EQ(record->event_index(), 0);
}

TEST_F(Sampling, JoinsDeferredStacksToTheirSamples) {
  REQUIRE(may_sample_kernel(), "this user may not sample the kernel");
  sample(busy("system", 50), "cpu-clock:k", {.call_graph = CallGraph::parse("fp,defer")});
  EXPECT_EQ(seen.count(RecordType::deferred_call_chain), 0);
  EXPECT_FALSE(seen.events[0].attr.flag(Attr::Flag::defer_callchain));
  size_t joined = 0;
  for (const Sample& sample : seen.samples()) {
    const auto chain = sample.call_chain().value();
    joined += std::count(chain.begin(), chain.end(), PERF_CONTEXT_USER);
  }
  EXPECT_GT(joined, seen.samples().size() * 0.9);
}

TEST_F(Sampling, AFlightRecorderKeepsTheLastSamplesAndAllMappings) {
  sample(busy("spin", 200), "cpu-clock:u", {.ring_size = 4096, .overwrite = true});
  REQUIRE(page_size() == 4096, "one page holds all the samples");
  EXPECT_GT(seen.samples_in("busy"), 80);
  EXPECT_LE(seen.samples().size(), 4096 / 40 * CpuList::online().size());
  EXPECT_TRUE(seen.in_time_order());
}

TEST_F(Sampling, AFlightRecorderForgetsOldRecordsButNotWhatIsStillMapped) {
  const ScratchFolder folder;
  std::string name = "file";
  while (name.size() < 3000) name = std::string(200, 'x') + "/" + name;
  const Descriptor file = open_regular_file(folder.write(name, "code"));
  Sampler sampler{"cpu-clock:u", Target::this_thread(), {.overwrite = true}};
  constexpr size_t mappings = 8000;
  for (size_t i = 0; i < mappings; i++) {
    REQUIRE(MemoryMap(1, PROT_EXEC, MAP_PRIVATE, file.get()), "temporary files cannot be executed");
    if (i % 50 == 0) sampler.drain(seen.collector());
  }
  EXPECT_TRUE(seen.records.empty());
  sampler.flush(seen.collector());
  EXPECT_LT(seen.count(RecordType::mmap2), mappings * 3 / 4);
  EXPECT_GT(seen.samples_in("sampler_test"), 0);
  EXPECT_THAT(seen.thread_names(), Contains("sampler_test"));
}

TEST_F(Sampling, AForkedChildCannotStopIt) {
  Sampler sampler{"page-faults:u", Target::this_thread(), {.period = 1}};
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = error_of([&] { sampler.stop(); }).find("fork") != std::string::npos;
    {
      const Sampler gone = std::move(sampler);
    }
    _exit(!refused);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  touch_pages(1000);
  sampler.flush(seen.collector());
  EXPECT_GE(seen.samples().size(), 1000);
}

// A forked child has such a copy.
TEST_F(Sampling, StopsWithItsOwnerAlthoughACopyOfItsDescriptorLivesOn) {
  std::optional<Sampler> sampler{std::in_place, "page-faults:u", Target::this_thread()};
  const Descriptor copy{dup(sampler->descriptors(0)[0])};
  sampler.reset();
  uint64_t before[4] = {}, after[4] = {};
  ASSERT_GT(read(copy.get(), before, sizeof before), 0);
  touch_pages(1000);
  ASSERT_GT(read(copy.get(), after, sizeof after), 0);
  EXPECT_EQ(after[0], before[0]);
}

TEST_F(Sampling, TakesAnyTimeoutAndStackSizeAndNamesAClockThatItCannotHave) {
  Command command{busy("spin", 5)};
  Sampler sampler{"cpu-clock:u",
                  Target::command(command),
                  {.call_graph = {.mode = CallGraph::Mode::dwarf, .stack_size = 1001}}};
  EXPECT_EQ(sampler.events()[0].attr->sample_stack_user, 1008);
  command.start();
  while (!sampler.ended()) sampler.poll(std::chrono::milliseconds::max(), seen.collector());
  EXPECT_EQ(seen.count(RecordType::exit), 1);
  EXPECT_THAT(error_of([] {
                Sampler("cpu-clock:u", Target::this_thread(), {.clock = CLOCK_MONOTONIC_COARSE});
              }),
              HasSubstr("by that clock"));
}

TEST_F(Sampling, RunsNoOtherCommandThanItsOwn) {
  Command own{{"true"}}, other{{"true"}};
  Sampler sampler{"cpu-clock:u", Target::command(own)};
  EXPECT_THAT(error_of([&] { sampler.run(other, seen.collector()); }),
              HasSubstr("another command"));
  EXPECT_FALSE(other.started());
}

TEST(SamplingPlan, GivesEachKindOfCoreAGroupOfItsOwn) {
  const ScratchFolder sysfs;
  for (const auto& [pmu, type, cpus] :
       {std::tuple{"cpu_core", "4", "0-1"}, {"cpu_atom", "10", "2-3"}}) {
    sysfs.write(std::string{"bus/event_source/devices/"} + pmu + "/type", type);
    sysfs.write(std::string{"bus/event_source/devices/"} + pmu + "/cpus", cpus);
  }
  Opener opener{Target::this_thread()};
  const SamplingPlan plan = plan_sampling(
      parse_events("{cycles,page-faults}", PmuCatalog::from_sysfs(sysfs.path())), {}, opener);
  ASSERT_EQ(plan.events.size(), 4);
  EXPECT_EQ(plan.events[3].leader, 2);
  EXPECT_THAT((std::set{plan.events[0].cpus.to_string(), plan.events[2].cpus.to_string()}),
              ElementsAre("0-1", "2-3"));
}

TEST(SamplingPlan, LetsAnEventsTermsWinAndRefusesWhatItCannotDo) {
  Opener opener{Target::this_thread()};
  const auto plan = [&](const char* events) {
    return plan_sampling(parse_events(events),
                         {.frequency = 99, .call_graph = {CallGraph::Mode::lbr}}, opener);
  };
  const SamplingPlan both = plan("cycles,cpu-clock/period=7000,call-graph=dwarf,stack-size=512/");
  EXPECT_EQ(both.events[0].request.attr->sample_freq, 99);
  EXPECT_TRUE(both.events[0].request.attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
  const Attr& clock = both.events.back().request.attr;
  EXPECT_EQ(clock->sample_period, 7000);
  EXPECT_EQ(clock->sample_stack_user, 512);
  EXPECT_FALSE(clock->freq || clock->branch_sample_type);
  EXPECT_THAT(error_of([&] { plan("duration_time"); }), HasSubstr("`Counters`"));
  EXPECT_THAT(error_of([&] { plan("cpu-clock/overwrite/,cycles"); }), HasSubstr("all events"));
}

Attr timed_attr() {
  Attr attr;
  attr->sample_id_all = true;
  attr->sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  return attr;
}

Recorded decoded(Bytes bytes) {
  const Decoder decoder{timed_attr()};
  Recorded recorded;
  for (; !bytes.empty(); bytes = bytes.subspan(recorded.records.back()->bytes().size()))
    recorded.add(decoder.decode(bytes));
  return recorded;
}

TEST(MergeQueue, IsAStableSortByTime) {
  std::mt19937 random{7};  // NOLINT(bugprone-random-generator-seed)
  MergeQueue queue;
  std::vector<std::pair<uint64_t, int>> pushed, popped;
  for (uint64_t round = 0; round <= 50; round++) {
    ByteBuffer bytes;
    for (int i = 0; i < 40; i++) {
      const auto [time, pid] = pushed.emplace_back(10 * round + random() % 30, pushed.size());
      const std::string name(random() % 16, 'x');
      append_comm(bytes, {.pid = pid, .name = name}, timed_attr(), {.time = time});
    }
    for (const OwnedRecord& record : decoded(bytes).records) queue.push(*record);
    queue.pop_until(round < 50 ? 10 * round : UINT64_MAX, [&](Bytes one) {
      const OwnedRecord record = decoded(one).records.at(0);
      popped.emplace_back(*record->time(), record->comm()->pid);
    });
  }
  std::sort(pushed.begin(), pushed.end());
  EXPECT_EQ(popped, pushed);
}

TEST(TaskTable, DescribesWhatIsLeftOfForksOverlapsAndExits) {
  const Attr attr = timed_attr();
  ByteBuffer bytes;
  append_comm(bytes, {.pid = 1, .tid = 1, .name = "parent"}, attr);
  append_mmap(bytes, {.pid = 1, .start = 0x1000, .length = 0x3000, .path = "old"}, attr);
  append_fork(bytes, {.pid = 2, .parent_pid = 1, .tid = 2, .parent_tid = 1}, attr);
  append_mmap(bytes, {.pid = 2, .start = 0x2000, .length = 0x1000, .path = "new"}, attr);
  append_exit(bytes, {.pid = 1, .tid = 1}, attr);
  TaskTable tasks;
  for (const OwnedRecord& record : decoded(bytes).records) tasks.apply(*record);

  bytes.clear();
  tasks.describe(bytes, attr, 5);
  const Recorded described = decoded(bytes);
  std::vector<std::tuple<int, uint64_t, uint64_t, std::string_view>> mappings;
  for (const OwnedRecord& record : described.records)
    if (const auto mmap = record->mmap())
      mappings.emplace_back(mmap->pid, mmap->start, mmap->file_offset, mmap->path);
  EXPECT_EQ(mappings,
            (decltype(mappings){
                {2, 0x1000, 0, "old"}, {2, 0x2000, 0, "new"}, {2, 0x3000, 0x2000, "old"}}));
  EXPECT_THAT(described.thread_names(), ElementsAre("parent"));
}

TEST(Running, DescribesACapturedKernelAndOneThatHidesItsAddresses) {
  const ScratchFolder procfs;
  procfs.write("kallsyms", "0000000000001000 A per_cpu\nffffffff81000000 T _text\n");
  procfs.write("modules", "loop 32768 0 - Live 0xffffffff82000000\n");
  ByteBuffer bytes;
  EXPECT_TRUE(describe_kernel(bytes, timed_attr(), procfs.path(), procfs.path()));
  const Recorded shown = decoded(bytes);
  const MmapRecord kernel = shown.records.at(0)->mmap().value();
  EXPECT_EQ(kernel.path, "[kernel.kallsyms]_text");
  EXPECT_EQ(kernel.file_offset, 0xffffffff81000000);
  EXPECT_EQ(kernel.start + kernel.length, 0xffffffff82000000);
  EXPECT_EQ(shown.records.at(1)->mmap()->path, "[loop]");

  procfs.write("kallsyms", "0000000000000000 T _text\n");
  EXPECT_FALSE(describe_kernel(bytes, timed_attr(), procfs.path(), procfs.path()));
}

}  // namespace
}  // namespace libprof::test
