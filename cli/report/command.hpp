#pragma once

#include "cli/shared/options.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {

/// All of libprof-report, which is also the `report` of other tools. They add their flags in
/// `declare`. Gives the exit status.
int report_command(const Arguments& arguments, const std::function<void(Options&)>& declare = {});

}  // namespace libprof::cli
