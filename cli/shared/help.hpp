#pragma once

// A tool's flags are declared once; these describe them. A flag without help is left out.

#include "cli/shared/options.hpp"

namespace libprof::cli {

/// Such as "-o, --output FILE".
std::string synopsis(const Option& option);

std::string help_text(const Manual& manual, const std::vector<Option>& options);

/// In roff, for man.
std::string manual_page(const Manual& manual, const std::vector<Option>& options);

/// The long flags on one line, as perf's --list-opts prints them.
std::string flag_list(const Manual& manual, const std::vector<Option>& options);

}  // namespace libprof::cli
