#pragma once

#include <libprof/symbolizer.hpp>

#include "cli/shared/options.hpp"

namespace libprof::cli {

/// --symfs, --kallsyms, --vmlinux (-k) and --buildid-dir.
void add_search_flags(Options& options, SymbolOptions& symbols);
/// Those, and the flags for demangling.
void add_symbol_flags(Options& options, SymbolOptions& symbols);

}  // namespace libprof::cli
