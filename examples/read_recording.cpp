// Counts the samples of each event in a perf.data file, and finds its hottest address.

#include <algorithm>
#include <iostream>
#include <map>
#include <vector>

#include <libprof/recording.hpp>

int main(int argc, char** argv) try {
  libprof::Recording recording{argc > 1 ? argv[1] : "perf.data"};

  std::vector<uint64_t> samples(recording.events().size());
  std::map<uint64_t, uint64_t> hits;
  for (const libprof::Record& record : recording) {
    if (auto sample = record.sample()) {
      samples[record.event_index().value_or(0)]++;
      if (auto ip = sample->ip()) hits[*ip]++;
    }
  }

  for (size_t event = 0; event < samples.size(); event++)
    std::cout << recording.events()[event].name << ": " << samples[event] << " samples\n";
  const auto hottest = std::max_element(hits.begin(), hits.end(),
                                        [](auto& a, auto& b) { return a.second < b.second; });
  if (hottest != hits.end())
    std::cout << "hottest address: 0x" << std::hex << hottest->first << '\n';
  for (const auto& warning : recording.warnings()) std::cerr << warning.message << '\n';
} catch (const libprof::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
