#include "cli/shared/analysis_flags.hpp"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>

#include <boost/algorithm/string/trim.hpp>

namespace libprof::cli {
namespace {

void add_lines(std::vector<std::string>& names, const std::string& path) {
  std::ifstream file{path};
  const size_t before = names.size();
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("\xef\xbb\xbf")) line.erase(0, 3);
    if (line.find('\0') != line.npos) refuse_value(path + " is not UTF-8 text; save it as that");
    if (boost::trim(line); !line.empty()) names.push_back(line);
  }
  if (!file.eof())
    refuse_value("cannot read " + path + ": " + std::strerror(errno) + "; check the path");
  if (names.size() == before) refuse_value(path + " lists no names; write one on each line");
}

auto add_names_to(std::vector<std::string>& names) {
  return [&names](const std::string& list) {
    constexpr std::string_view scheme = "file://";
    for (const std::string& item : to_list(list)) {
      if (item.starts_with(scheme))
        add_lines(names, item.substr(scheme.size()));
      else
        names.push_back(item);
    }
  };
}

}  // namespace

void add_name_filter_flags(Options& options, SampleFilter& filter,
                           const std::array<std::string_view, 3>& flags) {
  options.value(flags[0], "NAMES",
                "only threads with these names. In this list and the next two, file://PATH stands "
                "for a file with a name on each line",
                add_names_to(filter.comms));
  options.value(flags[1], "NAMES", "only these binaries", add_names_to(filter.binaries));
  options.value(flags[2], "NAMES", "only these functions", add_names_to(filter.symbols));
  // perf takes any abbreviation. These are the ones that people type.
  options.value("comm", "NAMES", "", add_names_to(filter.comms));
  options.value("dso", "NAMES", "", add_names_to(filter.binaries));
  options.value("symbol", "NAMES", "", add_names_to(filter.symbols));
}

void AnalysisFlags::declare(Options& options) {
  input.add_flags(options);
  options.flag("header", "print the recording's header first", header_);
  options.flag("header-only", "print only the header", header_only_);
  options.flag("show-info,I", "add the topology and the caches to the header", full_header_);
  declare_resolving(options);
}

void AnalysisFlags::declare_resolving(Options& options) {
  declare_samples(options);
  options.flag("inline", "give each inlined call a frame in stacks (the default)", inlined_calls_);
  options.flag("no-inline", "show real functions only", inlined_calls_, false);
  options.value("max-stack", "N", "keep only the N innermost frames of each stack",
                [this](const std::string& text) { max_stack_ = to_integer(text, 1, INT32_MAX); });
}

void AnalysisFlags::declare_samples(Options& options) {
  add_name_filter_flags(options, filter_, {"comms,c", "dsos,d", "symbols,S"});
  options.value("pid", "PIDS", "only these processes", filter_.pids);
  options.value("tid", "TIDS", "only these threads", filter_.tids);
  options.value("cpu,C", "CPUS", "only these CPUs, such as 0-3,8", filter_.cpus);
  options.value("time", "RANGES",
                "only these times: START,STOP in seconds, or parts such as 10%/2 and 0%-10%",
                times_);

  add_symbol_flags(options, symbols_);
  options.flag("single-thread", "start no other threads; the output is the same",
               background_threads_, false);
}

bool AnalysisFlags::print_header(const Recording& recording) const {
  if (wants_header())
    std::cout << header_text(recording, full_header_ ? HeaderDetail::full : HeaderDetail::brief);
  return !header_only_;
}

}  // namespace libprof::cli
