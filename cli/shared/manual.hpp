#pragma once

#include <string>
#include <vector>

namespace libprof::cli {

/// What the variables of the environment decide, each for one or a few of them.
enum class Setting { event_tables, build_id_cache, debug_servers, pager, color };

/// What `--help` and the manual page say besides the flags.
struct Manual {
  struct Example {
    std::string command;
    std::string effect;  // a sentence
  };

  std::string tool;                // such as "libprof-stat"
  std::string summary;             // one line, without a capital or a full stop
  std::vector<std::string> usage;  // each without the tool's name
  std::string description;  // paragraphs between blank lines; an indented one keeps its lines
  std::vector<Example> examples;

  // Only on the manual page.
  std::string status{};  // what the exit status says, beyond what it does for every tool
  std::vector<Setting> environment{};
  std::vector<std::string> see_also{};  // pages of section 1

  /// Filled by `Options::subcommand`.
  std::vector<Example> commands{};
};

/// The `status` of a tool that observes a command.
inline constexpr const char* status_of_command =
    "Once a command has ended by itself, the status is the command's, or 128 plus the signal that "
    "killed it. After SIGINT, SIGTERM or SIGHUP the tool finishes its output, and then dies of "
    "that signal.";

}  // namespace libprof::cli
