#pragma once

// What a tool, libprof's or perf's, says of its flags.

#include <algorithm>
#include <string>
#include <vector>

#include "test/support/process.hpp"

namespace libprof::test {

struct ListedFlag {
  std::string letter;  // such as "-o", or empty
  std::string name;    // such as "--output", or empty
  std::string placeholder;
  std::string help;
};

/// "libprof" is the dispatcher.
inline std::string program_of(const std::string& tool) {
  return tool == "libprof" ? build_path("cli/libprof") : tool_path(tool);
}

/// With the dispatcher.
inline Words all_tools() {
  Words tools = words_of(run({program_of("libprof"), "--list-cmds"}).out);
  std::erase(tools, "help");
  std::replace(tools.begin(), tools.end(), std::string{"version"}, std::string{"libprof"});
  return tools;
}

/// The placeholders and the help are right only for libprof's layout.
inline std::vector<ListedFlag> flags_in(const std::string& help) {
  std::vector<ListedFlag> flags;
  for (const std::string& line : lines_of(help.substr(0, help.find("\nExamples:")))) {
    const size_t start = line.find_first_not_of(' ');
    if (start == line.npos) continue;
    if (start > 8 && !flags.empty())
      flags.back().help += (flags.back().help.empty() ? "" : " ") + line.substr(start);
    if (start < 2 || start > 8 || line[start] != '-') continue;

    const size_t gap = std::min(line.find("  ", start), line.size());
    std::string synopsis = line.substr(start, gap - start);
    ListedFlag& flag = flags.emplace_back();
    if (gap < line.size()) flag.help = line.substr(line.find_first_not_of(' ', gap));
    if (synopsis[1] != '-') {
      flag.letter = synopsis.substr(0, 2);
      synopsis.erase(0, 4);
    }
    const size_t end = std::min(synopsis.find_first_of(" ["), synopsis.size());
    if (synopsis.starts_with("--")) flag.name = synopsis.substr(0, end);
    flag.placeholder = synopsis.substr(end);
  }
  return flags;
}

inline std::string help_of(const std::string& tool) {
  return run({program_of(tool), "--help"}).out;
}

}  // namespace libprof::test
