#include "cli/shared/symbol_flags.hpp"

namespace libprof::cli {

void add_search_flags(Options& options, SymbolOptions& symbols) {
  options.value("symfs", "FOLDER", "Look for binaries and debug files under this folder",
                symbols.symfs);
  options.value("kallsyms", "FILE", "Name the kernel from this copy of /proc/kallsyms",
                symbols.kallsyms);
  options.value("vmlinux,k", "FILE", "Name the kernel, with its lines, from this ELF image",
                symbols.vmlinux);
  options.value("buildid-dir", "FOLDER", "The build-id cache (default: ~/.debug)",
                symbols.cache_folder);
}

void add_symbol_flags(Options& options, SymbolOptions& symbols) {
  add_search_flags(options, symbols);
  options.flag("demangle", "Demangle C++ and Rust names (the default)", symbols.demangle);
  options.flag("no-demangle", "Show names as the linker has them", symbols.demangle, false);
  options.flag("no-demangle-parameters", "Leave out the parameter lists of C++ functions",
               symbols.parameters, false);
}

}  // namespace libprof::cli
