#pragma once

#include <libprof/symbolizer.hpp>

#include "cli/shared/options.hpp"

namespace libprof::cli {

/// --symfs, --kallsyms, --vmlinux (-k), --buildid-dir and the flags for demangling.
void add_symbol_flags(Options& options, SymbolOptions& symbols);

}  // namespace libprof::cli
