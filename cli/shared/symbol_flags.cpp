#include "cli/shared/symbol_flags.hpp"

#include <fmt/core.h>

#include <chrono>
#include <csignal>
#include <mutex>

#include <libprof/text.hpp>

#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

/// A tool that runs a command blocks these signals, and looks for them only between its steps.
bool is_asked_to_stop() {
  sigset_t pending;
  return sigpending(&pending) == 0 &&
         (sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1 ||
          sigismember(&pending, SIGHUP) == 1);
}

bool show_download(const DownloadProgress& progress) {
  static std::mutex mutex;
  static std::chrono::steady_clock::time_point due;
  const std::lock_guard lock{mutex};
  if (const auto now = std::chrono::steady_clock::now(); progress.seconds >= 1 && now >= due) {
    due = now + std::chrono::seconds{5};
    const auto mebibytes = [](uint64_t bytes) { return static_cast<double>(bytes) / (1 << 20); };
    std::string state = "waiting for the debuginfod server";
    if (progress.received) state = fmt::format("{:.1f} MiB", mebibytes(progress.received));
    if (progress.size) state += fmt::format(" of {:.1f}", mebibytes(progress.size));
    warn(fmt::format("downloading for {}: {} (Ctrl-C stops it; DEBUGINFOD_URLS= turns it off)",
                     printable(progress.binary), state));
  }
  return !is_asked_to_stop();
}

}  // namespace

void add_cache_flag(Options& options, std::optional<std::string>& folder) {
  options.value("buildid-dir", "FOLDER", "Use this build-id cache. The default is ~/.debug.",
                folder);
}

void add_symfs_flag(Options& options, SymbolOptions& symbols) {
  symbols.on_download = show_download;
  options.value("symfs", "FOLDER", "Look for binaries and debug files under this folder.",
                symbols.symfs);
}

void add_search_flags(Options& options, SymbolOptions& symbols) {
  add_symfs_flag(options, symbols);
  options.value("kallsyms", "FILE", "Name the kernel from this copy of /proc/kallsyms.",
                symbols.kallsyms);
  options.value("vmlinux,k", "FILE", "Name the kernel, with its lines, from this ELF image.",
                symbols.vmlinux);
  add_cache_flag(options, symbols.cache_folder);
}

void add_symbol_flags(Options& options, SymbolOptions& symbols) {
  add_search_flags(options, symbols);
  options.flag("demangle", "Demangle C++ and Rust names, as is the default.", symbols.demangle);
  options.flag("no-demangle", "Show names as the linker has them.", symbols.demangle, false);
  options.flag("demangle-parameters", "Show the parameter lists of C++ functions.",
               symbols.parameters);
  options.flag("no-demangle-parameters", "Leave out the parameter lists of C++ functions.",
               symbols.parameters, false);
}

}  // namespace libprof::cli
