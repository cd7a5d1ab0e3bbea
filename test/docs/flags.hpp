#pragma once

#include <optional>
#include <string>

#include "test/support/process.hpp"

namespace libprof::test {

/// Such as "stat", for each tool that was built.
const Words& tool_names();

/// The `--help` of a tool, or with an empty name that of `libprof`.
const std::string& help_of(const std::string& tool);

/// What a command asks of a tool, judged by the tool's `--help` and without running it.
struct ToolCall {
  std::string tool;
  /// The flags that it does not take, or its own name if there is no such tool.
  Words unknown;
  /// Whether it would observe more than a command or a process that it names.
  bool observes_others = false;
};

/// Nothing unless the command runs a tool, be it through `sudo`, `./run`, `libprof` or another.
std::optional<ToolCall> tool_call_of(const Words& command);

}  // namespace libprof::test
