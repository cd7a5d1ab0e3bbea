// Each iteration causes 256 page faults, on other threads than the benchmark's.

#include <sys/mman.h>
#include <unistd.h>

#include <semaphore>
#include <thread>

#include <libprof/benchmark.hpp>

static void touch() {
  const size_t page = getpagesize(), size = 256 * page;
  auto* start = static_cast<char*>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  madvise(start, size, MADV_NOHUGEPAGE);
  for (size_t at = 0; at < size; at += page) start[at] = 1;
  munmap(start, size);
}

static void starts_threads(benchmark::State& state) {
  for (auto _ : libprof::BenchmarkCounters{state, "page-faults"}) std::thread{touch}.join();
}

static void has_a_pool(benchmark::State& state) {
  std::counting_semaphore<> asked{0};
  std::jthread pool{[&] {
    asked.acquire();
    for (auto left = state.max_iterations; left > 0; left--) touch();
  }};
  for (auto _ : libprof::BenchmarkCounters{state, "page-faults"})
    if (pool.joinable()) {
      asked.release();
      pool.join();
    }
}

BENCHMARK(starts_threads)->Iterations(10)->Threads(1)->Threads(3);
BENCHMARK(has_a_pool)->Iterations(10);
BENCHMARK_MAIN();
