// Counts the calls of one of its own functions, with a probe that removes itself. It needs root.

#include <iostream>

#include <libprof/counters.hpp>
#include <libprof/probe.hpp>

[[gnu::noinline]] static void parse(int line) { asm volatile("" : : "r"(line)); }

int main() try {
  libprof::Counters counters{"uprobe:/proc/self/exe:parse",
                             libprof::Target::this_thread(),
                             {.resolvers = libprof::probe_resolvers()}};
  std::cout << counters.measure([] {
    for (int line = 0; line < 123; line++) parse(line);
  });
} catch (const libprof::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
