// Prints table rows: what StackCounter::add costs, beside the C library's backtrace.

#include <execinfo.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>

#include <libprof/stack_counter.hpp>
#include <libprof/tags.hpp>

namespace {

constexpr size_t wanted_frames = 20;
volatile int sink;

/// The least nanoseconds per call, over some rounds.
template <class Action>
[[gnu::noinline]] double time_per_call(const Action& action) {
  constexpr int calls = 2000;
  double least = 1e9;
  for (int round = 0; round < 30; round++) {
    const auto began = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; call++) action();
    const std::chrono::duration<double, std::nano> took = std::chrono::steady_clock::now() - began;
    least = std::min(least, took.count() / calls);
  }
  return least;
}

/// Goes down through different functions, until the action's stack has the wanted frames.
template <int level, class Action>
[[gnu::noinline]] double at_depth(const Action& action) {
  double time = 0;
  if constexpr (level < wanted_frames)
    time = libprof::CallStack::current().size() + 1 < wanted_frames ? at_depth<level + 1>(action)
                                                                    : time_per_call(action);
  sink = level;  // so that the call is no tail call
  return time;
}

}  // namespace

int main() {
  libprof::StackCounter counter{"events"};
  const double peer = at_depth<0>([] {
    std::array<void*, 64> frames;
    sink = backtrace(frames.data(), frames.size());
  });
  const auto print = [peer](const char* what, double ours) {
    std::printf("| %s, 20 frames | %.0f ns | `backtrace`: %.0f ns | %.0f× faster |\n", what, ours,
                peer, peer / ours);
  };
  const auto add = [&] { counter.add(8); };
  print("`StackCounter::add`", at_depth<0>(add));
  print("`CallStack::current`",
        at_depth<0>([] { sink = static_cast<int>(libprof::CallStack::current().size()); }));
  const auto scope = libprof::Tags{{"route", "/users"}, {"tenant", "acme"}}.apply();
  print("`StackCounter::add` with two tags", at_depth<0>(add));
}
