// The self-tests of counting. All count user space only, which any user may.

#include <algorithm>
#include <cmath>

#include <libprof/counters.hpp>
#include <libprof/metric.hpp>

#include "libprof/base/format.hpp"
#include "libprof/check/known_programs.hpp"
#include "libprof/check/test_run.hpp"

namespace libprof::inline v1 {
namespace {

using namespace std::chrono_literals;

void loop_for(std::chrono::milliseconds cpu_time) {
  repeat_for(cpu_time, [] {
    libprof_loop_a(10'000);
    return true;
  });
}

Counters open_by_system_call(std::string_view events) {
  return Counters{events, Target::this_thread(), {.user_space_reads = false}};
}

/// The count of `event` in `program`. The first run loads the code, and faults the stack in.
template <class Program>
double count_exactly(TestRun& run, std::string_view event, Program program) {
  Counters counters = open_by_system_call(event);
  run.note_all(counters.warnings());
  counters.measure([] { libprof_loop_a(1); });
  const Count count = counters.measure(program)[0];
  if (count.status() == CountStatus::scaled)
    skip_test("other events share the PMU, so counts are estimates; stop other profilers");
  return count.value();
}

}  // namespace

// A CPU counts an instruction or a branch more for each interrupt, and reading costs hundreds.
void test_instructions(TestRun& run) {
  constexpr uint64_t turns = 200'000;
  constexpr double expected = turns * instructions_in_a_turn;
  run.expect_count("instructions", expected,
                   count_exactly(run, "instructions:u", [] { libprof_loop_a(turns); }),
                   expected / 1000);
}

void test_branches(TestRun& run) {
  constexpr uint64_t turns = 2'500'000;
  constexpr double expected = turns * jump_blocks;
  run.expect_count("branches", expected,
                   count_exactly(run, "branches:u", [] { libprof_jumps(turns); }), expected / 1000);
}

void test_faults(TestRun& run) {
  constexpr size_t pages = 2000;
  const MemoryMap memory = fresh_pages(pages);
  const auto touch = [&] { libprof_stores(memory.bytes().data(), pages, page_size()); };
  run.expect_count("page faults", pages, count_exactly(run, "page-faults:u", touch), 20);
}

// The truth is a pinned counter of the same event, so this fails only if the scaling is wrong.
void test_multiplexing(TestRun& run) {
  constexpr size_t copies = 24;
  std::string events = "instructions:uD";
  for (size_t copy = 0; copy < copies; copy++) events += ",{instructions:u}";
  Counters counters = open_by_system_call(events);
  const Counts counts = counters.measure([] { loop_for(800ms); });
  if (!counts[0].has_value()) skip_test(counts[0].reason());
  const auto truth = static_cast<double>(counts[0].raw());
  if (truth == 0) skip_test("the PMU counts no instructions; see the test of those");

  double worst = truth, least_share = 1;
  for (size_t index = 1; index <= copies; index++) {
    const double value = counts[index].value_or(0);
    if (std::abs(value - truth) > std::abs(worst - truth)) worst = value;
    least_share = std::min(least_share, counts[index].running_share());
  }
  if (least_share == 1 && std::abs(worst - truth) < truth / 100)
    skip_test(str_format("the PMU has room for all {} events", copies));
  run.note(str_format("an event had a counter for {:.0f}% of the time or more", 100 * least_share));
  // The loop's speed varies between the turns, with the clock and the SMT sibling.
  run.expect_count(str_format("the worst of {} estimates", copies), truth, worst, truth * 0.15);
}

void test_user_space_reads(TestRun& run) {
  Counters registers{"instructions:u"};
  if (!registers.reads_in_user_space())
    skip_test("counters are read by system call here; `check_machine` says what would change that");
  Counters kernel = open_by_system_call("instructions:u");
  registers.measure([] {});
  double measured = 0;
  const Counts counts =
      kernel.measure([&] { measured = registers.measure([] { loop_for(100ms); })[0].value(); });
  run.expect_count("instructions, beside the kernel's count", counts[0].value(), measured,
                   counts[0].value() * 0.02);
}

void test_core_kinds(TestRun& run) {
  if (!run.core || !run.core->is_hybrid()) skip_test("the CPU has one kind of core");
  // The event as users name it, and then each kind's own.
  EventList events = parse_events("instructions:u", run.pmus);
  events.append(parse_events("instructions:u", run.pmus, {.merge = false}));
  Counters counters{events, Target::this_thread(), {.allow_missing = true}};
  const Counts counts = counters.measure([] { loop_for(50ms); });
  const double total = counts[0].value();
  double own = 0, others = 0;
  for (size_t index = 1; index < events.size(); index++)
    (events[index].encodings()[0].pmu.name() == run.core->name() ? own : others) +=
        counts[index].value_or(0);
  run.expect_share("instructions counted by this kind", 100, own, total, 2);
  run.expect_share("instructions counted by the others", 0, others, total, 0);
}

void test_top_down(TestRun& run) {
  const MetricPlan plan = plan_metrics("TopdownL1", run.pmus);
  Counters counters{plan, Target::this_thread(), {.allow_missing = true}};
  run.note_all(counters.warnings());
  const Counts counts = counters.measure([] { loop_for(200ms); });
  const std::vector<CountMetric> metrics = counts.metrics();
  double sum = 0, wasted = 0;
  size_t shares = 0;
  for (size_t index = 0; index < metrics.size(); index++) {
    const MetricDefinition& metric = plan.metrics[index].definition();
    // Linux's tables for Arm and AMD add the same shares again, under names of their own.
    const bool is_this_core = metric.pmu.empty() || (run.core && metric.pmu == run.core->name());
    if (!is_this_core || !metric.name.starts_with("tma_")) continue;
    for (const size_t event : plan.metrics[index].events())
      if (!counts[event].has_value()) skip_test(counts[event].reason());
    const double value = metrics[index].value.value_or(0);
    run.note(str_format("{} is {:.1f}%", metric.name, value));
    sum += value;
    shares++;
    if (metric.name == "tma_bad_speculation") wasted = value;
  }
  if (shares < 4) skip_test("this kind of core does not count all four shares");
  run.expect_share("the sum of the shares", 100, sum, 100, 10);
  run.expect_share("bad speculation in a plain loop", 0, wasted, 100, 15);
}

}  // namespace libprof::inline v1
