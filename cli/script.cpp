#include <iostream>

#include <libprof/script.hpp>

#include "cli/shared/analysis_flags.hpp"
#include "cli/shared/terminal.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

Manual manual() {
  return {
      .tool = "libprof-script",
      .summary = "print each sample of a recording",
      .usage = {"[FLAGS]"},
      .description =
          "Prints the samples in time order, in perf's layout or as JSON. What could not be named "
          "or unwound is summed up on standard error. Beside names, -S takes the hexadecimal "
          "address of a sample or of a function.\n\n"
          "The fields are comm, pid, tid, cpu, misc, time, period, event, trace, addr, data_src, "
          "weight, ins_lat, retire_lat, ip, sym, symoff, dso, dsoff, srcline, iregs, uregs, "
          "brstack, brstacksym, phys_addr, data_page_size and code_page_size.",
      .examples = {{"libprof-script | stackcollapse-perf.pl", "feed a flame graph"},
                   {"libprof-script -F +pid,+srcline", "add the process and the source line"},
                   {"libprof-script -Ftrace:+period,-cpu", "edit the fields of tracepoints only"},
                   {"libprof-script --json | jq -r .sym | sort | uniq -c", "count by function"}}};
}

int script(const Arguments& arguments) {
  AnalysisFlags analysis;
  ScriptOptions settings;
  bool paged = true;
  bool since_first = false;
  bool since_previous = false;
  Options options{manual()};
  options.value("fields,F", "[TYPE:]FIELDS",
                "replace the list of fields, or edit it with +FIELD and -FIELD; for all events, or "
                "for those of one type: hw, sw, trace, raw or break. It may be repeated",
                [&](const std::string& list) { settings.fields.push_back(list); });
  options.flag("json", "print one JSON object per sample and line", settings.json);
  options.flag("hide-call-graph,G", "leave the stacks out", settings.call_graphs, false);
  options.flag("ns", "print times to the nanosecond", settings.nanoseconds);
  options.flag("reltime", "print times since the first sample", since_first);
  options.flag("deltatime", "print times since the previous sample", since_previous);
  options.flag("full-source-path", "give srcline its folders", settings.full_source_paths);
  options.flag("show-task-events", "print forks, names and exits", settings.task_events);
  options.flag("show-mmap-events", "print mappings", settings.mmap_events);
  options.flag("show-switch-events", "print context switches", settings.switch_events);
  options.flag("show-lost-events", "print where records were lost", settings.lost_events);
  options.flag("show-namespace-events", "print namespaces", settings.namespace_events);
  options.flag("show-cgroup-events", "print new cgroups", settings.cgroup_events);
  options.flag("show-round-events", "print where the rings were drained", settings.round_events);
  options.flag("dump-raw-trace,D", "print every record's bytes and fields", settings.raw_records);
  options.flag("no-pager", "on a terminal, print without a pager", paged, false);
  analysis.declare(options);
  options.parse_flags_only(arguments);
  if (since_first && since_previous) options.refuse("give --reltime or --deltatime, not both");
  if (since_first) settings.time = ScriptOptions::Time::since_first;
  if (since_previous) settings.time = ScriptOptions::Time::since_previous;
  if (settings.json && analysis.wants_header())
    options.refuse("the header is not JSON; print it with --header-only, without --json");

  Recording recording = analysis.input.open({.merge_deferred_call_chains = !settings.raw_records});
  analysis.apply(settings, recording);
  std::vector<std::string> warnings;
  {
    const Pager pager{paged && !analysis.input.is_standard_input()};
    if (!analysis.print_header(recording)) return 0;
    warnings = write_script(std::cout, recording, settings);
  }
  print_warnings(recording);
  for (const std::string& warning : warnings) warn(warning);
  return 0;
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) { return libprof::cli::run_tool(argc, argv, libprof::cli::script); }
