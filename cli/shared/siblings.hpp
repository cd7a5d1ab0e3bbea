#pragma once

// The tools are installed in one folder.

#include "cli/shared/tool.hpp"

namespace libprof::cli {

/// Of libprof-NAME.
std::string path_of_tool(const std::string& name);

/// Replaces this process, or throws.
[[noreturn]] void become_tool(const std::string& name, Arguments arguments);

}  // namespace libprof::cli
