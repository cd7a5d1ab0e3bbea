#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include <libprof/check.hpp>

#include "cli/shared/options.hpp"
#include "cli/shared/own_flags.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

Manual manual() {
  return {
      .tool = "libprof-check",
      .summary = "say what works on this machine for this user",
      .usage = {"[FLAG...] [ID...]"},
      .description =
          "Tries each kind of event and looks at each limit. For what does not work, it gives the "
          "cause and the command that would allow it. It changes nothing.\n\n"
          "With IDs, which are in the second column, it shows only those and ends with status 1 "
          "unless all of them work.",
      .examples = {{"libprof-check", "Show everything."},
                   {"libprof-check -q hardware-events && ./benchmark",
                    "Run a benchmark only where there is a PMU."}},
      .status = "With IDs, it is 1 unless all of them work.",
      .environment = {Setting::color},
      .see_also = {"libprof-record", "libprof-stat", "libprof-trace"},
  };
}

void print_line(const MachineCheck& check) {
  const bool color = wants_color(STDOUT_FILENO);
  std::string line =
      fmt::format("{}{:<4}{} {:<17} {}",
                  !color        ? ""
                  : check.works ? "\033[32m"
                                : "\033[31m",
                  check.works ? "yes" : "no", color ? "\033[m" : "", check.id, check.title);
  if (!check.detail.empty()) line += ": " + check.detail;
  if (!check.works) line += fmt::format("\n{:23}-> {}", "", check.remedy);
  fmt::print("{}\n", line);
}

int body(const Arguments& arguments) {
  bool json = false, quiet = false;
  Options options{manual()};
  add_json_flag(options, json, "check");
  options.flag("quiet,q", "Print nothing; only set the exit status.", quiet);
  const Arguments ids = options.parse_anywhere(arguments);

  std::vector<MachineCheck> checks = check_machine();
  Arguments known;
  for (const MachineCheck& check : checks) known.push_back(check.id);
  for (const std::string& id : ids)
    if (std::count(known.begin(), known.end(), id) == 0)
      options.refuse(
          fmt::format("there is no check '{}'; choose from {}", id, joined(known, ", ")));

  int status = 0;
  for (const MachineCheck& check : checks) {
    if (!ids.empty() && std::count(ids.begin(), ids.end(), check.id) == 0) continue;
    if (!ids.empty() && !check.works) status = 1;
    if (quiet) continue;
    if (json)
      fmt::print("{}\n", to_json(check));
    else
      print_line(check);
  }
  return status;
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) { return libprof::cli::run_tool(argc, argv, libprof::cli::body); }
