// Prints table rows: what a Profiler costs the process that it profiles.

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <functional>
#include <vector>

#include <libprof/profiler.hpp>

namespace {

volatile unsigned long sink;

/// Of every thread, so the profiler's own are included.
libprof::ProfilerOptions at_rate(uint64_t frequency, bool enabled = true) {
  libprof::ProfilerOptions options;
  options.sampling.frequency = frequency;
  options.sampling.enabled = enabled;
  return options;
}

double process_seconds() {
  timespec now{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

template <class Work>
double cpu_seconds(Work work) {
  const double before = process_seconds();
  work();
  return process_seconds() - before;
}

/// About half a second of arithmetic, on a stack of 30 frames and 8 KiB.
[[gnu::noinline]] void descend(int depth = 30) {
  volatile char frame[256];
  frame[0] = 1;
  unsigned long x = sink;
  if (depth > 0)
    descend(depth - 1);
  else
    for (int step = 0; step < 300'000'000; step++) x = x * 6364136223846793005UL + (x >> 33);
  sink = x + frame[0];
}

void print_running_cost(uint64_t frequency) {
  libprof::Profiler profiler{at_rate(frequency)};
  descend();
  profiler.snapshot();  // waits until the names are read, which happens once
  std::vector<double> alone;
  std::vector<double> profiled;
  for (int round = 0; round < 11; round++) {
    profiled.push_back(cpu_seconds([] { descend(); }));
    profiler.pause();
    alone.push_back(cpu_seconds([] { descend(); }));
    profiler.resume();
  }
  std::vector<double> ratios(alone.size());
  std::transform(profiled.begin(), profiled.end(), alone.begin(), ratios.begin(), std::divides{});
  std::sort(ratios.begin(), ratios.end());
  std::printf("| a `Profiler` at %lu Hz, in CPU time | %+.2f%% | | |\n", frequency,
              100 * (ratios[ratios.size() / 2] - 1));
}

}  // namespace

int main() try {
  print_running_cost(100);
  print_running_cost(999);

  constexpr int labels = 2'000'000;
  libprof::Profiler profiler{at_rate(999, false)};
  const libprof::Tags tags{{"route", "/users"}, {"tenant", "acme"}};
  profiler.snapshot();  // reads the names
  constexpr int scopes = 20'000'000;
  const double tagging = cpu_seconds([&] {
    for (int round = 0; round < scopes; round++) const auto scope = tags.apply();
  });
  std::printf("| applying tags and ending their scope, under a `Profiler` | %.0f ns | | |\n",
              tagging / scopes * 1e9);
  const double labelling = cpu_seconds([&] {
    for (int round = 0; round < labels; round++) const auto label = profiler.label("GET /users");
    profiler.stop();
  });
  std::printf("| a label, from its beginning to its end | %.0f ns | | |\n",
              labelling / labels * 1e9);

  const double alone = cpu_seconds([] { descend(); });
  const double whole = cpu_seconds([] {
    libprof::Profiler once{at_rate(100)};
    descend();
    once.stop();
  });
  std::printf("| starting a `Profiler`, reading names and stopping | %.0f ms | | |\n",
              (whole - alone) * 1e3);
} catch (const libprof::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
