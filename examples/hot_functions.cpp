// Prints a recording's hottest functions, each with its busiest caller.
//
// usage: hot_functions FILE

#include <iostream>

#include <libprof/profile.hpp>
#include <libprof/recording.hpp>

int main(int argc, char** argv) try {
  libprof::Recording recording{argc > 1 ? argv[1] : "perf.data"};
  const libprof::Profile profile{recording, {.inlined_calls = false}};
  const libprof::ProfileTable table = profile.table({.keys = {"sym"}});

  for (size_t index = 0; index < table.rows().size() && index < 5; index++) {
    const libprof::ProfileTable::Row& row = table.rows()[index];
    std::cout << 100 * row.self[0].period / profile.events()[0].total.period << "% "
              << row.keys[0].text;
    const auto callers = table.call_tree(index, {.top_down = false});
    if (callers.size() > 1) std::cout << ", from " << callers[1].function;
    std::cout << '\n';
  }
  for (const std::string& warning : profile.warnings()) std::cerr << warning << '\n';
} catch (const libprof::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
