#pragma once

#include <string>
#include <vector>

#include <libprof/event.hpp>

#include "cli/shared/options.hpp"

namespace libprof::cli {

/// `probe_resolvers`, whose warnings are printed.
std::vector<EventResolver> tool_resolvers();

/// Each -e, with the --filter and --exclude-perf after it.
class EventFlags {
 public:
  /// Both objects must stay where they are until the flags are parsed. `help` is that of -e.
  void declare(Options& options, const std::string& help);

  bool empty() const { return lists_.empty(); }
  bool has_filters() const;
  /// All of them as one event string, without the filters.
  std::string text() const;
  /// This adds the temporary probes among them.
  EventList parse(const PmuCatalog& pmus = PmuCatalog::from_sysfs(),
                  ParseOptions options = {}) const;

 private:
  struct List {
    std::string text;
    std::vector<std::string> filters;
  };

  void add_filter(const std::string& expression);

  std::vector<List> lists_;
};

}  // namespace libprof::cli
