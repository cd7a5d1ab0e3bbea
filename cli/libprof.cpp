// Runs libprof-TOOL for `libprof TOOL`, so that `PERF=libprof` works where a script names perf.

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>

#include <libprof/command.hpp>
#include <libprof/version.hpp>

#include "cli/shared/options.hpp"
#include "cli/shared/siblings.hpp"

namespace libprof::cli {
namespace {

std::vector<std::string> tool_names() { return to_list(LIBPROF_TOOLS); }

/// From the first line of its help, which is "NAME: SUMMARY".
std::string summary_of(const std::string& tool) {
  int ends[2];
  if (access(path_of_tool(tool).c_str(), X_OK) != 0 || pipe2(ends, O_CLOEXEC) != 0)
    return "(not installed)";
  Command help{{path_of_tool(tool), "--help"}, {.output = ends[1]}};
  help.start();
  close(ends[1]);
  std::string text(256, '\0');
  text.resize(std::max<ssize_t>(read(ends[0], text.data(), text.size()), 0));
  close(ends[0]);
  return text.substr(0, text.find('\n')).substr(text.find(' ') + 1);
}

Manual manual(bool with_tools) {
  std::string tools = "The tools:\n";
  for (const std::string& tool : with_tools ? tool_names() : Arguments{})
    tools += fmt::format("\n  {:15}{}", tool, summary_of(tool));
  return {
      .tool = "libprof",
      .summary = "count, sample and trace with Linux perf events",
      .usage = {"TOOL [ARGUMENTS]", "help [TOOL]", "version"},
      .description = tools,
      .examples = {{"libprof profile -- gzip -k big-file", "see what a command spends its time on"},
                   {"PERF=libprof cargo flamegraph", "stand in for perf"}}};
}

[[noreturn]] void become(const Options& options, const Arguments& words) {
  const std::vector<std::string> tools = tool_names();
  if (std::find(tools.begin(), tools.end(), words[0]) == tools.end()) {
    std::string known;
    for (const std::string& tool : tools) known += tool + ", ";
    options.refuse(
        fmt::format("'{}' is not a tool that libprof has; use {}help or version", words[0], known));
  }
  become_tool(words[0], {words.begin() + 1, words.end()});
}

int dispatch(const Arguments& given) {
  const Arguments arguments =
      given.empty() || given == Arguments{"help"} ? Arguments{"--help"} : given;
  const auto print_version = [] {
    std::cout << "libprof version " << version() << '\n';
    throw Finished{};
  };
  Options options{manual(arguments[0] == "-h" || arguments[0].starts_with("--help"))};
  options.flag("version,v", "print the version", print_version);
  options.flag("no-pager", "on a terminal, print without a pager",
               [] { setenv("PERF_PAGER", "", 1); });
  options.flag("list-cmds", "print the tools' names", [] {
    for (const std::string& tool : tool_names()) std::cout << tool << ' ';
    std::cout << "help version\n";
    throw Finished{};
  });
  const Arguments words = options.parse(arguments);
  if (words.empty()) options.refuse("name a tool");
  if (words == Arguments{"version"}) print_version();
  if (words[0] == "version") options.refuse("version takes no '" + words[1] + "'");
  become(options, words[0] == "help" && words.size() == 2 ? Arguments{words[1], "--help"} : words);
}

}  // namespace
}  // namespace libprof::cli

int main(int argc, char** argv) {
  return libprof::cli::run_tool(argc, argv, libprof::cli::dispatch);
}
