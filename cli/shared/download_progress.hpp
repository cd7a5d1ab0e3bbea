#pragma once

#include <libprof/symbolizer.hpp>

namespace libprof::cli {

/// Makes slow downloads from debuginfod servers show on standard error, and end at Ctrl-C.
void show_downloads(SymbolOptions& symbols);

}  // namespace libprof::cli
