#include <array>

#include <libprof/counters.hpp>
#include <libprof/event.hpp>

#include "libprof/base/text.hpp"
#include "libprof/opening/trial.hpp"

namespace libprof::inline v1 {
namespace {

/// By the level of detail. Events that make a ratio are neighbours, and so tend to share a group.
constexpr std::array<std::string_view, 4> hardware_events_by_detail = {
    "cycles,instructions,branches,branch-misses,stalled-cycles-frontend,stalled-cycles-backend",
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
};

}  // namespace

std::string default_counter_events(unsigned detail) {
  const PmuCatalog pmus = PmuCatalog::from_sysfs();
  std::string candidates = "context-switches,cpu-migrations,page-faults";
  if (!pmus.cores().empty())
    for (unsigned level = 0; level <= detail && level < hardware_events_by_detail.size(); level++)
      candidates.append(",").append(hardware_events_by_detail[level]);

  std::vector<std::string> names = {"task-clock"};
  for (const Event& event : parse_events(candidates, pmus))
    if (try_event(event) == Availability::works) names.push_back(event.name());
  return join(names, ",");
}

}  // namespace libprof::inline v1
