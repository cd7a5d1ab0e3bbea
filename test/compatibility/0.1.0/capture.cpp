// A program of release 0.1.0 that observes itself and a command. It prints what holds.

#include <sys/mman.h>

#include <chrono>
#include <ctime>
#include <iostream>

#include <libprof/compare.hpp>
#include <libprof/counters.hpp>
#include <libprof/metric.hpp>
#include <libprof/profile_difference.hpp>
#include <libprof/profiler.hpp>
#include <libprof/recorder.hpp>
#include <libprof/recording.hpp>
#include <libprof/regions.hpp>
#include <libprof/symbolizer.hpp>

using namespace std::chrono_literals;

extern "C" __attribute__((noinline)) void touch_pages() {
  constexpr size_t size = 200 << 16;
  auto* memory = static_cast<char*>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  madvise(memory, size, MADV_NOHUGEPAGE);
  for (size_t at = 0; at < size; at += 1 << 16) static_cast<volatile char*>(memory)[at] = 1;
  munmap(memory, size);
}

namespace {

void say(const char* what, bool holds) { std::cout << what << (holds ? ": yes\n" : ": no\n"); }

void parse() {
  const auto pmus = libprof::PmuCatalog::from_descriptions(
      {{.name = "cpu",
        .type = PERF_TYPE_RAW,
        .kind = libprof::PmuKind::core,
        .formats = {libprof::PmuFormat::parse("event", "config:0-7")}}});
  const libprof::EventList events = libprof::parse_events("{cycles,cpu/event=0x3c/u}:S", pmus);
  say("events", events.groups().size() == 1 && events[1].attr().config == 0x3c &&
                    events[1].modifiers().sample_read);
  say("formulas",
      libprof::Formula{"a / 2"}.evaluate([](const std::string&) { return 5.0; }) == 2.5);
  try {
    libprof::parse_events("{cycles", pmus);
  } catch (const libprof::Error& error) {
    say("errors", error.code() == std::errc::invalid_argument);
  }
}

void count() {
  libprof::Counters counters{"task-clock,page-faults"};
  const libprof::Counts counts = counters.measure([] { touch_pages(); });
  say("counts",
      counts["page-faults"].value() >= 200 && counts[0].status() == libprof::CountStatus::counted);
  const std::string csv = to_string(counts, {.format = libprof::CountsStyle::Format::csv});
  say("csv", csv.find(",msec,task-clock") != std::string::npos);
  say("try_open", !libprof::Counters::try_open("no-such-event").read()[0].has_value());

  libprof::Regions regions{"page-faults"};
  for (int call = 0; call < 2; call++) {
    const auto scope = regions.enter("touch");
    touch_pages();
  }
  say("regions", regions.table()["touch"].total[0].value() >= 400);

  const libprof::Comparison comparison = libprof::compare_functions(
      {{"once", touch_pages}, {"twice", [] { touch_pages(), touch_pages(); }}},
      {.events = "page-faults", .runs = 3});
  say("comparisons", comparison["page-faults"].changes[1].estimate > 0.5);
}

void sample() {
  libprof::Command command{{"true"}};
  libprof::Sampler sampler{"page-faults", libprof::Target::command(command), {.period = 1}};
  size_t samples = 0;
  const auto visit = [&](const libprof::Record& record) { samples += record.sample().has_value(); };
  const libprof::CommandResult result = sampler.run(command, visit);
  sampler.poll(0ms, visit);
  say("samples", result.status == 0 && samples > 0 && sampler.summary().samples == samples);

  libprof::Recorder recorder{"page-faults",
                             libprof::Target::this_thread(),
                             {.output = "own.data", .sampling = {.period = 1}, .cache_folder = ""}};
  touch_pages();
  libprof::Recording recording{recorder.finish().path};
  const libprof::Profile recorded{recording, {.filter = {.symbols = {"touch_pages"}}}};
  const libprof::ProfileTable table = recorded.table({.keys = {"sym"}});
  say("recordings", table.rows().size() == 1 && table.rows()[0].self[0].samples >= 200);

  libprof::Profiler profiler{
      {.events = "page-faults", .sampling = {.period = 10}, .stacks = false}};
  {
    const auto label = profiler.label("touching");
    touch_pages();
  }
  const libprof::Profile profile = profiler.stop();
  profile.save("work.html");
  libprof::save_difference(recorded, profile, "change.svg");
  say("profiles", profile.events()[0].total.samples >= 10);

  const auto address = reinterpret_cast<uint64_t>(&touch_pages);
  say("symbols", libprof::Symbolizer::of_process().locate(address).symbol == "touch_pages");
}

}  // namespace

int main() try {
  parse();
  count();
  sample();
} catch (const libprof::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
