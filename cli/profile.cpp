#include <fmt/core.h>
#include <unistd.h>

#include <iostream>

#include <libprof/counters.hpp>
#include <libprof/report.hpp>
#include <libprof/sampler.hpp>

#include "cli/shared/sampling_flags.hpp"
#include "cli/shared/supervisor.hpp"
#include "cli/shared/symbol_flags.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

using namespace std::chrono_literals;

Manual manual() {
  return {
      .tool = "libprof-profile",
      .summary = "count and sample a command in one run, and show its hottest functions",
      .usage = {"[FLAGS] -- COMMAND [ARGUMENTS]"},
      .description =
          "Runs the command, with its threads and child processes, and prints on standard error "
          "its counts and the functions that took the most time. Self is the share of a function "
          "itself, and Children adds all that it calls. It uses the best events that this "
          "machine and this user can have, needs no frame pointers, and ends with the command's "
          "status.",
      .examples = {
          {"libprof-profile -- python3 script.py", "see where the time goes"},
          {"libprof-profile --top 40 -- make -j8", "profile a whole build"},
          {"libprof-profile -e page-faults -c 1 -- ./app", "find what touches new pages"}}};
}

struct Settings {
  std::string sampled_events;
  std::optional<std::string> counted_events;
  // Just off 1,000, so as not to keep step with a program's own timers.
  SamplerOptions sampling{.frequency = 999, .call_graph = {CallGraph::Mode::unwind}};
  ProfileOptions profile{.inlined_calls = false};
  size_t rows = 20;
};

void print_results(const Settings& settings, const std::string& title, const Counts& counts,
                   const Profile& profile) {
  std::cerr << to_string(counts, {.title = title});
  write_report(std::cerr, profile,
               {.order_by_self = true,
                .call_graph = {.layout = CallGraphStyle::Layout::none},
                .group = false,
                .percent_limit = 0.005,
                .most_rows = settings.rows,
                .colour = wants_colour(STDERR_FILENO)});
}

int profile(const Arguments& arguments) {
  Settings settings;
  Options options{manual()};
  options.value("event,e", "EVENTS", "the events to sample (cycles, or else cpu-clock)",
                [&](const std::string& list) {
                  settings.sampled_events += (settings.sampled_events.empty() ? "" : ",") + list;
                });
  options.value("counters", "EVENTS", "the events to count (those of libprof-stat)",
                settings.counted_events);
  options.value("top", "N", "how many functions to show (20)", settings.rows);
  add_sampling_flags(options, settings.sampling);
  add_symbol_flags(options, settings.profile.symbols);
  const Arguments words = options.parse(arguments);
  if (words.empty()) options.refuse("name the command to profile, as in: libprof-profile -- ls -l");

  Supervisor supervisor;
  Command command{words, supervisor.command_options()};
  const Target target = Target::command(command);
  Counters counters{settings.counted_events ? *settings.counted_events : default_counter_events(),
                    target};
  Sampler sampler{settings.sampled_events, target, settings.sampling};
  ProfileBuilder builder{sampler.events(), settings.profile};
  const Sampler::Visitor add = [&](const Record& record) { builder.add(record); };

  supervisor.watch(&command, target);
  command.start();
  while (!supervisor.wait({sampler.fd()}, Supervisor::Clock::now() + 50ms).finished)
    sampler.drain(add);
  counters.stop();
  sampler.stop();
  const int status = supervisor.finish();
  sampler.flush(add);

  std::string title;
  for (const std::string& word : words) title += (title.empty() ? "'" : " ") + word;
  const Profile profile = builder.snapshot();
  print_results(settings, title + "'", counters.read(), profile);
  for (const std::string& note : counters.notes()) warn(note);
  const SamplingSummary summary = sampler.summary(command.wait());
  for (const std::string& warning : summary.warnings) warn(warning);
  for (const std::string& warning : profile.warnings()) warn(warning);
  if (summary.samples == 0) warn("no sample was taken; give the command more to do, or raise -F");
  return status;
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) {
  return libprof::cli::run_tool(argc, argv, libprof::cli::profile);
}
