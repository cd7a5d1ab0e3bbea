// A flight recorder inside a program: it samples itself all the time, and saves the last moments to
// slow.data when a request has been slow.

#include <ctime>
#include <iostream>

#include <libprof/error.hpp>
#include <libprof/recorder.hpp>

namespace {

/// Returns the CPU time that it took.
std::clock_t serve(int request) {
  const std::clock_t start = std::clock();
  const std::clock_t cost = CLOCKS_PER_SEC / (request == 42 ? 10 : 1000);
  while (std::clock() - start < cost) continue;
  return std::clock() - start;
}

}  // namespace

int main() try {
  libprof::Recorder recorder{
      "cpu-clock",
      libprof::Target::this_process(),
      {.output = "slow.data", .sampling = {.ring_size = 64 << 10, .overwrite = true}}};

  for (int request = 0; request < 50; request++)
    if (serve(request) > CLOCKS_PER_SEC / 20) recorder.flush();

  const libprof::RecorderSummary summary = recorder.finish();
  std::cout << summary.path << ": " << summary.sampling.samples << " samples\n";
} catch (const libprof::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
