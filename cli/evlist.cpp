#include <fmt/core.h>

#include <libprof/recording_text.hpp>

#include "cli/shared/input.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

int evlist(const Arguments& arguments) {
  Options options{{
      .tool = "libprof-evlist",
      .summary = "List the events of a recording",
      .usage = {"[OPTION]..."},
      .description = "Prints the name of each event that a perf.data file or stream was recorded "
                     "with. It reads only the header, however large the recording is.",
      .examples = {{"libprof-evlist", "Name the events of perf.data."},
                   {"libprof-evlist -v -i old.data", "Show how each event was opened."}},
  }};
  Input input;
  input.add_flags(options);
  bool attrs = false;
  bool rates = false;
  bool groups = false;
  options.flag("freq,F", "Show each event's frequency or period.", rates);
  options.flag("group,g", "Show each group on one line, in braces.", groups);
  options.flag("verbose,v", "Show every field of the attr that is not zero.", attrs);
  options.parse_flags_only(arguments);
  if (groups && (attrs || rates)) options.refuse("-g cannot be combined with -v or -F");

  const Recording recording = input.open();
  const EventDetail detail = attrs    ? EventDetail::attrs
                             : rates  ? EventDetail::rates
                             : groups ? EventDetail::groups
                                      : EventDetail::names;
  fmt::print("{}", events_text(recording.events(), detail));
  print_warnings(recording);
  return 0;
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) { return libprof::cli::run_tool(argc, argv, libprof::cli::evlist); }
