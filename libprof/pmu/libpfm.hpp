#pragma once

// Vendors' names from libpfm4. It is loaded and set up on the first call, once for the process, and
// knows only the machine that it runs on.

#include <optional>
#include <string>
#include <vector>

#include <libprof/pmu.hpp>

namespace libprof::inline v1 {

std::optional<NamedEvent> find_in_libpfm(const Pmu& pmu, std::string_view name);
std::vector<NamedEvent> list_libpfm(const Pmu& pmu);
/// A clause that says whether libpfm4 is there and knows this CPU.
std::string libpfm_status();

}  // namespace libprof::inline v1
