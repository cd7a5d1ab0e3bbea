#pragma once

#include <gmock/gmock.h>

#include <libprof/counters.hpp>
#include <libprof/probe.hpp>
#include <libprof/sampler.hpp>

#include "libprof/base/files.hpp"
#include "test/support/tracing.hpp"

namespace libprof::test {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

/// How often `probed calls` calls `counted`.
constexpr int known_calls = 1307;

inline std::string probed(const std::string& compiler = "cc -O2 -g") {
  return workload("probed.c", compiler + " -pthread");
}
inline std::string overloads() { return workload("overloads.cpp", "c++ -O2 -g"); }

/// The number of the line of probed.c that has this text.
inline size_t probed_line(std::string_view text) {
  const std::string source = contents_of(source_path("test/workloads/probed.c"));
  return 1 + std::count(source.begin(), source.begin() + source.find(text), '\n');
}
inline std::string probed_point(std::string_view text) {
  return "probed.c:" + std::to_string(probed_line(text));
}

/// The kernel's definitions of the probes in a file.
inline Words probes_in(const std::string& path) {
  Words lines = lines_of(read_file(Tracefs{}.root() + "/uprobe_events").value());
  std::erase_if(lines, [&](const std::string& line) { return line.find(path) == line.npos; });
  return lines;
}

inline std::vector<double> counts_of(const std::string& events, const Words& words) {
  Command command{words};
  Counters counters{events, Target::command(command), {.resolvers = probe_resolvers()}};
  EXPECT_EQ(command.wait().status, 0);
  const Counts counts = counters.read();
  std::vector<double> values;
  for (const Count& count : counts) values.push_back(count.value());
  return values;
}

/// Each hit's arguments as they are printed, without the addresses before them.
inline Words hits_of(const std::string& events, const Words& words) {
  Command command{words};
  Sampler sampler{events, Target::command(command), {.resolvers = probe_resolvers()}};
  Words hits;
  sampler.run(command, [&](const Record& record) {
    if (!record.sample()) return;
    const std::string text =
        sampler.events()[*record.event_index()].tracepoint->to_string(*record.sample()->raw());
    hits.push_back(text.substr(std::min(text.find(')') + 2, text.size())));
  });
  return hits;
}

}  // namespace libprof::test
