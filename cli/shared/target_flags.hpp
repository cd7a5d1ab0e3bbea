#pragma once

#include <optional>
#include <string>
#include <vector>

#include <libprof/command.hpp>
#include <libprof/target.hpp>

#include "cli/shared/options.hpp"

namespace libprof::cli {

/// -p, -t, -a, -C, -G, -u and -i: what a tool observes.
class TargetFlags {
 public:
  TargetFlags() = default;
  /// Whether -t implies --inherit, as it does in all of perf's tools but record.
  explicit TargetFlags(bool threads_inherit) : threads_inherit_(threads_inherit) {}

  /// Both objects must stay where they are until the flags are parsed.
  void declare(Options& options, std::string_view no_inherit_names = "no-inherit,i");
  /// As -G does.
  void add_cgroups(const std::string& list);

  /// Whether the flags name a target. A command then only sets how long it is observed.
  bool given() const;
  bool inherits() const { return inherit_.value_or(true); }
  /// Refuses flags that contradict each other. Call it before anything is started or written.
  void check(const Options& options) const;
  /// What the flags name; otherwise the command, which may be null; otherwise all CPUs.
  Target target(const Command* command) const;

 private:
  Target choose(const Command* command) const;

  std::vector<int> pids_;
  std::vector<int> tids_;
  bool all_cpus_ = false;
  std::optional<CpuList> cpus_;
  std::vector<std::string> cgroups_;
  std::optional<std::string> user_;
  std::optional<bool> inherit_;
  bool threads_inherit_ = true;
};

/// What is observed, such as "make -j8" or "process 12".
std::string subject_of(const Target& target, const std::vector<std::string>& command);

}  // namespace libprof::cli
