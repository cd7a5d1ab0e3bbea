#pragma once

#include <string>

#include <libprof/pmu.hpp>

#include "test/support/fixtures.hpp"

namespace libprof::test {

/// A sysfs tree that is made, not captured, after the kernel's documentation of each machine.
class MadeSysfs : public ScratchFolder {
 public:
  /// `files` are words of the form "format/event=config:0-7".
  void add_pmu(const std::string& name, unsigned type, const std::string& files = {}) const;
  /// Sapphire Rapids' core PMU, two memory controllers and a PMU with a parameter.
  void make_server() const;
  /// Alder Lake's cpu_core on CPUs 0 to 3, and its cpu_atom on 4 to 7.
  void make_hybrid() const;

  /// Unaffected by the environment, and by tables that are installed here.
  PmuCatalog catalog(const std::string& cpu_id = "Made-1-1", const std::string& tables = {}) const;
};

}  // namespace libprof::test
