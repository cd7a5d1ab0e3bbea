#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <libprof/recording_text.hpp>
#include <libprof/sample_filter.hpp>

#include "cli/shared/input.hpp"
#include "cli/shared/symbol_flags.hpp"

namespace libprof::cli {

/// What the tools that resolve a recording's samples have in common: the input, its header, where
/// symbols are, how stacks are made, and the filters. It must stay where it is until the flags are
/// parsed.
class AnalysisFlags {
 public:
  AnalysisFlags() = default;
  /// For a tool in which perf gives -d another meaning.
  explicit AnalysisFlags(std::string_view dsos_names) : dsos_names_(dsos_names) {}

  void declare(Options& options);
  /// Without the flags for the input and its header.
  void declare_resolving(Options& options);
  /// Without those for stacks too.
  void declare_samples(Options& options);

  /// Prints the header if that was asked for, and returns whether anything else was.
  bool print_header(const Recording& recording) const;

  bool wants_header() const { return header_ || header_only_ || full_header_; }
  bool header_only() const { return header_only_; }

  /// Fills the members that ScriptOptions, ProfileOptions and AnnotationOptions share.
  template <class Settings>
  void apply(Settings& settings, const Recording& recording) const {
    apply(settings);
    if (times_) settings.filter.times = parse_time_ranges(*times_, recording);
  }
  /// For a pprof file or folded stacks, which have no times: the library refuses any range.
  template <class Settings>
  void apply(Settings& settings) const {
    settings.symbols = symbols_;
    settings.filter = filter_;
    if (times_) settings.filter.times = {TimeRange{}};
    if constexpr (requires { settings.max_stack; }) {
      settings.inlined_calls = inlined_calls_;
      settings.max_stack = max_stack_;
    }
    settings.background_threads = background_threads_;
  }

  Input input;

 private:
  std::string_view dsos_names_ = "dsos,d";
  SymbolOptions symbols_;
  SampleFilter filter_;
  std::optional<std::string> times_;
  bool inlined_calls_ = true;
  std::optional<size_t> max_stack_;
  bool background_threads_ = true;
  bool header_ = false;
  bool header_only_ = false;
  bool full_header_ = false;
};

}  // namespace libprof::cli
