#include <fmt/core.h>

#include <libprof/recording_text.hpp>
#include <libprof/text.hpp>

#include "cli/shared/input.hpp"
#include "cli/shared/own_flags.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

std::string fields_text(const RecordedEvent& event) {
  if (!event.tracepoint) return "(not a tracepoint)";
  Arguments names;
  for (const PayloadField& field : event.tracepoint->fields())
    if (!field.name.starts_with("common_")) names.push_back(printable(field.name));
  return names.empty() ? "(no trace field)" : "trace_fields: " + joined(names, ",");
}

int evlist(const Arguments& arguments) {
  Options options{{
      .tool = "libprof-evlist",
      .summary = "list the events of a recording",
      .usage = {"[FLAG...]"},
      .description = "Prints the name of each event that a perf.data file or stream was recorded "
                     "with. It reads only the header, however large the recording is.",
      .examples = {{"libprof-evlist", "Name the events of perf.data."},
                   {"libprof-evlist -v -i old.data", "Show how each event was opened."}},
      .see_also = {"libprof-list", "libprof-record", "perf-evlist"},
  }};
  Input input;
  input.add_flags(options);
  bool attrs = false;
  bool rates = false;
  bool groups = false;
  bool fields = false;
  options.flag("freq,F", "Show each event's frequency or period.", rates);
  options.flag("group,g", "Show each group on one line, in braces.", groups);
  options.flag("verbose,v", "Show every field of the attr that is not zero.", attrs);
  options.flag("trace-fields", "Show the fields of each tracepoint.", fields);
  bool json = false;
  add_json_flag(options, json, "event");
  options.parse_flags_only(arguments);
  if (groups && (attrs || rates || fields))
    options.refuse("-g cannot be combined with -v, -F or --trace-fields");

  const Recording recording = input.open();
  const EventDetail detail = attrs    ? EventDetail::attrs
                             : rates  ? EventDetail::rates
                             : groups ? EventDetail::groups
                                      : EventDetail::names;
  if (json)
    fmt::print("{}", to_json(recording.events()));
  else if (!fields)
    fmt::print("{}", events_text(recording.events(), detail));
  else
    for (const RecordedEvent& event : recording.events()) {
      std::string line = events_text({&event, 1}, detail);
      line.back() = detail == EventDetail::names ? ':' : ',';
      fmt::print("{} {}\n", line, fields_text(event));
    }
  print_warnings(recording);
  return 0;
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) { return libprof::cli::run_tool(argc, argv, libprof::cli::evlist); }
