#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "test/docs/markdown.hpp"
#include "test/support/process.hpp"

namespace libprof::test {

/// A line for the shell, taken apart without running it.
struct ShellLine {
  /// The words of each simple command, also inside `$(…)`, without redirections and assignments.
  std::vector<Words> commands;
  std::string comment;
};

ShellLine split_shell_line(std::string_view text);

/// Each line of an `sh` block and each `$ ` line of a `console` block, with its continuations.
std::vector<Excerpt> shell_lines_of(const FencedBlock& block);

}  // namespace libprof::test
