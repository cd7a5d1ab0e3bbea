// A plug-in that leaves its owners to `dlclose`.

#include <libprof/profiler.hpp>
#include <libprof/regions.hpp>
#include <libprof/tags.hpp>

extern "C" void run_plugin() {
  static libprof::Regions regions{"page-faults"};
  static libprof::Profiler profiler{
      {.stacks = false, .profile = {.detailed = false, .inlined_calls = false}}};
  const auto tags = libprof::Tags{{"plugin", "yes"}}.apply();
  const auto scope = regions.enter("plugin");
}
