// Counters in Google Benchmark. Each iteration of both benchmarks touches 64 fresh pages.

#include <sys/mman.h>
#include <unistd.h>

#include <libprof/benchmark.hpp>

namespace {

void touch_pages(size_t count) {
  const size_t page = getpagesize();
  void* memory =
      mmap(nullptr, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, count * page, MADV_NOHUGEPAGE);
  for (size_t i = 0; i < count; i++) static_cast<volatile char*>(memory)[i * page] = 1;
  munmap(memory, count * page);
}

void fresh_pages(benchmark::State& state) {
  for (auto _ : libprof::BenchmarkCounters{state, "page-faults,cycles,instructions"})
    touch_pages(64);
}
BENCHMARK(fresh_pages)->Iterations(100)->Threads(1)->Threads(4);

void with_set_up(benchmark::State& state) {
  libprof::BenchmarkCounters counters{state, "page-faults,cycles,instructions"};
  for (auto _ : counters) {
    counters.pause_timing();
    touch_pages(200);
    counters.resume_timing();
    touch_pages(64);
  }
}
BENCHMARK(with_set_up)->Iterations(100);

}  // namespace

BENCHMARK_MAIN();
