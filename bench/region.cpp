// The cost of measuring an empty region, beside two bare reads of the same group and beside PAPI.
// Prints nanoseconds: measure, bare reads, a named region, and PAPI or 0.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <vector>

#include <libprof/regions.hpp>

#ifdef HAVE_PAPI
#include <papi.h>
#endif

namespace {

constexpr const char* events = "task-clock,page-faults,minor-faults";
constexpr int batch = 500;
constexpr int rounds = 400;

template <class Body>
std::function<double()> timed(Body body) {
  return [body]() mutable {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < batch; i++) body();
    return std::chrono::duration<double, std::nano>{std::chrono::steady_clock::now() - start}
               .count() /
           batch;
  };
}

std::function<double()> papi_region() {
#ifdef HAVE_PAPI
  int set = PAPI_NULL;
  bool works = PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT &&
               PAPI_create_eventset(&set) == PAPI_OK;
  for (const char* name : {"perf::TASK-CLOCK", "perf::PAGE-FAULTS", "perf::MINOR-FAULTS"})
    works = works && PAPI_add_named_event(set, name) == PAPI_OK;
  if (works && PAPI_start(set) == PAPI_OK)
    return timed([set] {
      long long before[3], after[3];
      PAPI_read(set, before);
      PAPI_read(set, after);
    });
#endif
  return [] { return 0.0; };
}

}  // namespace

int main() {
  libprof::Counters counters{events};
  libprof::Regions regions{events};
  const int leader = counters.descriptors().at(0).at(0);
  const std::vector<std::function<double()>> ways = {
      timed([&] { counters.measure([] {}); }),
      timed([&] {
        uint64_t before[6], after[6];
        if (read(leader, before, sizeof before) < 0 || read(leader, after, sizeof after) < 0)
          abort();
      }),
      timed([&] { const auto scope = regions.enter("empty"); }),
      papi_region(),
  };
  std::vector<std::vector<double>> times(ways.size());
  for (int round = 0; round < rounds; round++)
    for (size_t way = 0; way < ways.size(); way++) times[way].push_back(ways[way]());
  for (std::vector<double>& each : times) {
    std::sort(each.begin(), each.end());
    std::printf("%.0f ", each[each.size() / 2]);
  }
  std::puts("");
}
