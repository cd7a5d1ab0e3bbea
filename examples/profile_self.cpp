// Profiles its own threads, tells two kinds of request apart, and writes work.html.

#include <algorithm>
#include <iostream>
#include <numeric>
#include <random>
#include <thread>
#include <vector>

#include <libprof/profiler.hpp>

namespace {

void serve(libprof::Profiler& profiler, bool sorted) {
  const auto label = profiler.label(sorted ? "GET /sorted" : "GET /shuffled");
  std::vector<int> numbers(100'000);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::shuffle(numbers.begin(), numbers.end(), std::mt19937{std::random_device{}()});
  if (sorted) std::sort(numbers.begin(), numbers.end());
}

void work(libprof::Profiler& profiler) {
  const auto worker = [&] {
    for (int request = 0; request < 10; request++) serve(profiler, request % 2 == 0);
  };
  const std::jthread other{worker};
  worker();
}

}  // namespace

int main() try {
  libprof::Profiler profiler;
  work(profiler);
  const libprof::Profile profile = profiler.stop();
  profile.save("work.html");

  const libprof::ProfileTable table = profile.table({.keys = {"label"}});
  for (const libprof::ProfileTable::Row& row : table.rows())
    std::cout << 100 * row.self[0].period / profile.events()[0].total.period << "% "
              << (row.keys[0].text.empty() ? "no label" : row.keys[0].text) << '\n';
} catch (const libprof::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
