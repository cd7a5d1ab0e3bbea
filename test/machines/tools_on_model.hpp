#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <map>

#include "test/machines/test_bed.hpp"
#include "test/support/recorded.hpp"

namespace libprof::test {

/// Runs the tools on one model, in one folder, and reads what they leave.
class ToolsOnModel {
 public:
  explicit ToolsOnModel(const std::string& name, const std::string& changes = {})
      : model_(name, changes) {}

  Outcome attempt(const std::string& tool, Words flags, const Words& command = {}) const {
    if (!command.empty()) flags.emplace_back("--");
    flags.insert(flags.end(), command.begin(), command.end());
    return model_.run_tool(tool, flags, {.folder = folder_.path()});
  }

  Outcome succeed(const std::string& tool, const Words& flags, const Words& command = {}) const {
    Outcome outcome = attempt(tool, flags, command);
    EXPECT_EQ(outcome.status, 0) << tool << ": " << outcome;
    return outcome;
  }

  /// The counts and the metrics that have a value, by name and without ":u".
  std::map<std::string, double> stat(Words flags, const Words& command) {
    flags.insert(flags.end(), {"-x;", "-o", "counts"});
    messages = succeed("stat", flags, command).err;
    std::map<std::string, double> values;
    for (const std::string& line : lines_of(text_of("counts"))) {
      Words fields;
      for (size_t start = 0, end = 0; end != line.npos; start = end + 1)
        fields.push_back(line.substr(start, (end = line.find(';', start)) - start));
      if (fields.size() < 7) continue;
      if (!fields[0].empty() && fields[0][0] != '<')
        values[fields[2].substr(0, fields[2].rfind(":u"))] = std::stod(fields[0]);
      if (!fields[5].empty())
        values[fields[6].substr(fields[6].rfind(' ') + 1)] = std::stod(fields[5]);
    }
    return values;
  }

  Recorded record(Words flags, const Words& command) {
    flags.insert(flags.begin(), "-N");
    messages = succeed("record", flags, command).err;
    return recording();
  }

  Recorded recording() const { return Recorded{folder_ / "perf.data"}; }
  std::string text_of(const std::string& file) const { return contents_of(folder_ / file); }

  /// Of the weight in a file of folded stacks, the share of the stacks that match.
  double share_of(const std::string& file, const std::string& pattern) const {
    double matching = 0, all = 0;
    for (const std::string& line : lines_of(text_of(file))) {
      const double weight = std::stod(line.substr(line.rfind(' ')));
      all += weight;
      if (testing::Matches(testing::ContainsRegex(pattern))(line)) matching += weight;
    }
    return matching / all;
  }

  /// What the last `stat` or `record` printed.
  std::string messages;

 private:
  Model model_;
  ScratchFolder folder_;
};

/// For a suite whose tests run on each model.
inline std::string name_for_test(const testing::TestParamInfo<std::string>& model) {
  std::string name = model.param;
  std::replace_if(name.begin(), name.end(), [](char c) { return c == '-' || c == '.'; }, '_');
  return name;
}

inline Words frames_program(int milliseconds) {
  return {workload("frames.c", "cc -O1 -g -fomit-frame-pointer"), std::to_string(milliseconds)};
}

/// What the stacks of that program's own functions are, and what they must be.
constexpr const char* any_of_frames = ";(small|large|both) [0-9]+$";
constexpr const char* right_frames = ";main;both(;small|;large)? [0-9]+$";

}  // namespace libprof::test
