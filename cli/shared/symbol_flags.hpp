#pragma once

#include <libprof/symbolizer.hpp>

#include "cli/shared/options.hpp"

namespace libprof::cli {

/// --symfs, --kallsyms, --vmlinux, --demangle, --no-demangle and --buildid-dir.
void add_symbol_flags(Options& options, SymbolOptions& symbols);

}  // namespace libprof::cli
