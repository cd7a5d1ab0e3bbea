#include <algorithm>

#include <libprof/recording.hpp>
#include <libprof/report.hpp>

#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

using Keys = std::vector<std::string>;

bool has_only_tracepoints(std::span<const RecordedEvent> events) {
  return !events.empty() && events[0].tracepoint &&
         std::all_of(events.begin(), events.end(), [](const RecordedEvent& event) {
           return event.tracepoint || (event.attr->type == PERF_TYPE_SOFTWARE &&
                                       event.attr->config == PERF_COUNT_SW_DUMMY);
         });
}

bool has_taken_branches(std::span<const RecordedEvent> events) {
  return std::any_of(events.begin(), events.end(), [](const RecordedEvent& event) {
    return (event.attr->sample_type & PERF_SAMPLE_BRANCH_STACK) &&
           !(event.attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK);
  });
}

void plan_memory_keys(ReportPlan& plan, const ReportRequest::Memory& memory,
                      std::span<const RecordedEvent> events) {
  Keys& keys = plan.profile.keys;
  plan.profile.weighted = std::any_of(events.begin(), events.end(), [](const RecordedEvent& event) {
    return event.attr->sample_type & PERF_SAMPLE_DATA_SRC;
  });
  if (!keys.empty() || !plan.report.columns.empty()) return;
  if (!plan.profile.weighted) {
    keys = {"typeoff", "sym", "dso"};
    plan.warnings.add(
        Warning::Kind::option_ignored,
        "the recording has no memory samples, so this shows fields, without levels and latencies");
  } else if (memory.types) {
    keys = {"mem", "snoop", "tlb", "type"};
  } else {
    keys = {"local_weight", "mem", "sym",    "dso",     "symbol_daddr", "dso_daddr",
            "snoop",        "tlb", "locked", "blocked", "local_ins_lat"};
  }
  keys.insert(keys.end(), memory.more_keys.begin(), memory.more_keys.end());
}

void plan_columns(ReportPlan& plan) {
  const auto lists = [](const Keys& names, const std::string& name) {
    return std::find(names.begin(), names.end(), name) != names.end();
  };
  const Keys& columns = plan.report.columns;
  for (const std::string& name : columns)
    if (!is_number_column(name) && !lists(plan.profile.keys, name))
      plan.profile.keys.push_back(name);
  if (!columns.empty() && !lists(columns, "overhead_children")) plan.report.children = false;
}

}  // namespace

ReportPlan plan_report(std::span<const RecordedEvent> events, const ReportRequest& request) {
  ReportPlan plan{request.profile, request.report};
  ProfileOptions& profile = plan.profile;
  ReportOptions& report = plan.report;
  report.background_threads = profile.background_threads;
  if (request.memory) plan_memory_keys(plan, *request.memory, events);
  plan_columns(plan);
  profile.branches = request.branches.value_or(!request.memory && has_taken_branches(events));
  if (profile.keys.empty() && has_only_tracepoints(events)) profile.keys = {"trace"};
  if (!profile.keys.empty())
    report.keys = profile.keys;
  else if (profile.branches)
    report.keys = {"comm", "dso_from", "symbol_from", "symbol_to", "cycles"};
  for (Keys* keys : {&report.keys, &profile.keys})
    keys->insert(keys->end(), request.more_keys.begin(), request.more_keys.end());
  // Inlined calls show only among the children and in call graphs.
  if (!report.children && (report.json || report.call_graph.layout == CallGraphStyle::Layout::none))
    profile.inlined_calls = false;
  return plan;
}

}  // namespace libprof::inline v1
