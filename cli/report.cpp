#include <unistd.h>

#include <algorithm>
#include <iostream>

#include <libprof/report.hpp>

#include "cli/shared/analysis_flags.hpp"
#include "cli/shared/terminal.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

Manual manual() {
  return {
      .tool = "libprof-report",
      .summary = "show where a recording's samples fell",
      .usage = {"[FLAGS]"},
      .description =
          "Sums the samples by the sort keys, with a section for each event or group, and with "
          "each row's call graph if stacks were recorded. What could not be named or unwound is "
          "summed up on standard error.\n\n"
          "The keys are comm, pid (a thread, as in perf), tid, tgid (a process), dso, sym, "
          "srcline, srcfile, cpu and time; for branch stacks also dso_from, dso_to, symbol_from, "
          "symbol_to, "
          "mispredict, in_tx, abort and cycles; for tracepoints and probes also trace (the whole "
          "payload, and their default), FIELD and EVENT.FIELD.\n\n"
          "The keys type, typeoff and typecln are the type, "
          "field and cache line that a sample touched, as in libprof-annotate --data-type, and "
          "symoff is its instruction. Memory samples have mem, snoop, tlb, locked, blocked, "
          "local_weight, local_ins_lat, local_p_stage_cyc, symbol_daddr, dso_daddr, symbol_iaddr, "
          "dcacheline, phys_daddr and data_page_size.",
      .examples = {{"libprof-report --no-children -g none", "list the hottest functions"},
                   {"libprof-report --sort srcline --percent-limit 1", "list the hottest lines"},
                   {"libprof-report --no-children -g folded,0,caller,count", "print whole stacks"},
                   {"libprof-report --sort typeoff", "list the hottest fields"},
                   {"libprof-report -S parse -g callee", "show who calls parse"}}};
}

std::chrono::nanoseconds to_duration(const std::string& text) {
  constexpr std::pair<std::string_view, double> units[] = {
      {"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"", 1}};
  const auto& [unit, scale] = *std::find_if(std::begin(units), std::end(units),
                                            [&](const auto& u) { return text.ends_with(u.first); });
  double number = 0;
  assign(number, text.substr(0, text.size() - unit.size()));
  return std::chrono::nanoseconds{static_cast<int64_t>(std::clamp(number * scale, 0.0, 1e18))};
}

bool is_one_of(const std::string& text, const std::string& yes, const std::string& no) {
  if (text != yes && text != no) refuse_value("'" + text + "' is neither " + yes + " nor " + no);
  return text == yes;
}

bool has_only_tracepoints(const Recording& recording) {
  return std::all_of(recording.events().begin(), recording.events().end(),
                     [](const RecordedEvent& event) {
                       return event.tracepoint || (event.attr->type == PERF_TYPE_SOFTWARE &&
                                                   event.attr->config == PERF_COUNT_SW_DUMMY);
                     }) &&
         recording.events()[0].tracepoint;
}

bool has_taken_branches(const Recording& recording) {
  return std::any_of(recording.events().begin(), recording.events().end(), [](const auto& event) {
    return (event.attr->sample_type & PERF_SAMPLE_BRANCH_STACK) &&
           !(event.attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
  });
}

struct ReportFlags {
  AnalysisFlags analysis;
  ProfileOptions profile;
  ReportOptions report{.color = wants_color(STDOUT_FILENO)};
  std::optional<bool> branches;
  bool memory = false;
  bool memory_types = false;
  Arguments memory_keys;
  bool stats = false;
  bool paged = true;

  void declare(Options& options) {
    options.flag("stdio", "print text (the default)", [] {});
    options.value("sort,s", "KEYS", "the columns that samples are summed by (comm,dso,sym)",
                  [this](const std::string& list) { profile.keys = to_list(list); });
    options.value("fields,F", "COLUMNS",
                  "the columns, in order: overhead, overhead_children, sample, period, or any key. "
                  "The first orders the rows",
                  [this](const std::string& list) { report.columns = to_list(list); });
    options.flag("children", "credit callers with their callees (the default)", report.children);
    options.flag("no-children", "credit only the function that ran", report.children, false);
    options.add("call-graph,g", Option::Value::next_if_any, "STYLE",
                "a list of: graph, fractal, flat, folded or none; a threshold in percent, and then "
                "a limit on chains; caller or callee; percent, period or count (graph,0.5)",
                [this](const auto& list) { report.call_graph.apply(list.value_or("")); });
    options.flag("inverted,G", "the same as -g caller",
                 [this] { report.call_graph.top_down = true; });
    options.flag("show-nr-samples,n", "add a column of samples", report.show_samples);
    options.flag("show-total-period", "add a column of summed periods", report.show_period);
    options.flag("group", "put all events side by side", [this] { report.group = true; });
    options.flag("no-group", "give each event a section", [this] { report.group = false; });
    options.value("percent-limit", "PERCENT", "hide what is below this", report.percent_limit);
    options.value("percentage", "relative|absolute",
                  "take percentages of the filtered samples, or of all (the default)",
                  [this](const std::string& text) {
                    report.relative = is_one_of(text, "relative", "absolute");
                  });
    options.value("field-separator,t", "TEXT", "separate columns with this, unpadded",
                  report.separator);
    options.value("time-quantum", "TIME", "the width of the key time (100ms)",
                  [this](const std::string& text) { profile.time_quantum = to_duration(text); });
    options.flag("branch-stack,b", "count taken branches (the default, if they were recorded)",
                 [this] { branches = true; });
    options.flag("no-branch-stack", "count samples", [this] { branches = false; });
    options.flag("mem-mode", "weigh samples by their latency, and sort by what served them",
                 memory);
    options.flag("type-profile", "with --mem-mode, sort by mem,snoop,tlb,type", memory_types);
    options.flag("phys-data", "with --mem-mode, add the key phys_daddr",
                 [this] { memory_keys.emplace_back("phys_daddr"); });
    options.flag("data-page-size", "with --mem-mode, add the key data_page_size",
                 [this] { memory_keys.emplace_back("data_page_size"); });
    options.flag("stats", "count the records of each type instead", stats);
    options.flag("quiet,q", "print no comments and no warnings", report.comments, false);
    add_terminal_flags(options, report.color, paged);
    analysis.declare(options);
  }

  void apply_memory_mode(const Recording& recording) {
    profile.weighted = std::any_of(
        recording.events().begin(), recording.events().end(),
        [](const auto& event) { return event.attr->sample_type & PERF_SAMPLE_DATA_SRC; });
    if (!profile.keys.empty() || !report.columns.empty()) return;
    if (!profile.weighted && report.comments)
      warn(recording.name() +
           " has no memory samples, so this shows fields, without levels and latencies");
    profile.keys = to_list(!profile.weighted ? "typeoff,sym,dso"
                           : memory_types ? "mem,snoop,tlb,type"
                                          : "local_weight,mem,sym,dso,symbol_daddr,dso_daddr,snoop,"
                                            "tlb,locked,blocked,local_ins_lat");
    profile.keys.insert(profile.keys.end(), memory_keys.begin(), memory_keys.end());
  }

  void apply_columns() {
    const auto lists = [](const auto& names, const std::string& name) {
      return std::find(names.begin(), names.end(), name) != names.end();
    };
    for (const std::string& name : report.columns)
      if (!is_number_column(name) && !lists(profile.keys, name)) profile.keys.push_back(name);
    if (!report.columns.empty() && !lists(report.columns, "overhead_children"))
      report.children = false;
  }
};

int report(const Arguments& arguments) {
  ReportFlags flags;
  Options options{manual()};
  flags.declare(options);
  options.parse_flags_only(arguments);
  if (!flags.memory && (flags.memory_types || !flags.memory_keys.empty()))
    options.refuse("--type-profile, --phys-data and --data-page-size need --mem-mode");

  Recording recording = flags.analysis.input.open();
  if (flags.analysis.header_only() || flags.stats) {
    if (!flags.analysis.print_header(recording)) return 0;
    std::cout << record_counts_text(recording);
    print_warnings(recording);
    return 0;
  }

  flags.analysis.apply(flags.profile, recording);
  flags.report.background_threads = flags.profile.background_threads;
  if (flags.memory) flags.apply_memory_mode(recording);
  flags.apply_columns();
  flags.profile.branches = flags.branches.value_or(!flags.memory && has_taken_branches(recording));
  if (flags.profile.keys.empty() && has_only_tracepoints(recording)) flags.profile.keys = {"trace"};
  if (!flags.profile.keys.empty())
    flags.report.keys = flags.profile.keys;
  else if (flags.profile.branches)
    flags.report.keys = {"comm", "dso_from", "symbol_from", "symbol_to", "cycles"};
  // Inlined calls show only among the children and in call graphs.
  if (!flags.report.children && flags.report.call_graph.layout == CallGraphStyle::Layout::none)
    flags.profile.inlined_calls = false;

  const Profile profile = read_profile(recording, flags.profile);
  size_t rows = 0;
  {
    const Pager pager{flags.paged};
    flags.analysis.print_header(recording);
    rows = write_report(std::cout, profile, flags.report);
  }
  if (!flags.report.comments) return 0;
  print_warnings(recording);
  for (const std::string& warning : profile.warnings()) warn(warning);
  if (rows == 0)
    warn(recording.name() +
         " has no samples to show; record for longer or with a higher -F, or widen the filters");
  return 0;
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) { return libprof::cli::run_tool(argc, argv, libprof::cli::report); }
