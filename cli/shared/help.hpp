#pragma once

// A tool's flags are declared once; these describe them. A flag without help is left out.

#include "cli/shared/options.hpp"

namespace libprof::cli {

std::string help_text(const Manual& manual, const std::vector<Option>& options);

/// In roff, for man.
std::string manual_page(const Manual& manual, const std::vector<Option>& options);

/// The long flags on one line, for completion.
std::string flag_list(const Manual& manual, const std::vector<Option>& options);

}  // namespace libprof::cli
