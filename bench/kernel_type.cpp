// Times one struct out of the kernel's BTF, beside libbpf's parsing of the same file.

#include <bpf/btf.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include <libprof/types.hpp>

namespace {

template <class Work>
double median_milliseconds(Work&& work) {
  std::vector<double> times(41);
  for (double& time : times) {
    const auto start = std::chrono::steady_clock::now();
    work();
    time =
        std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - start}.count();
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace

int main() {
  const double ours =
      median_milliseconds([] { libprof::Types::kernel().at("struct task_struct").fields_at(8); });
  const double theirs =
      median_milliseconds([] { btf__free(btf__parse_raw("/sys/kernel/btf/vmlinux")); });
  std::printf(
      "| one type out of kernel BTF | %.1f ms | libbpf's parse: %.1f ms | %.2f× its time |\n", ours,
      theirs, ours / theirs);
}
