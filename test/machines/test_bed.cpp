#include "test/machines/test_bed.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

namespace libprof::test {

Model::Model(const std::string& name, const std::string& changes) {
  const std::string path = name.find('/') != std::string::npos
                               ? std::filesystem::absolute(name).string()
                               : source_path("test/machines/models/" + name + ".machine");
  file_ = folder_.write("changed.machine", "include " + path + "\n" + changes + "\n");
}

Words Model::command(Words command) const {
  command.insert(command.begin(), {build_path("test/on-machine"), file_});
  return command;
}

Outcome Model::run(const Words& words, const RunOptions& options) const {
  return test::run(command(words), options);
}

Outcome Model::run_tool(const std::string& name, Words arguments, const RunOptions& options) const {
  arguments.insert(arguments.begin(), tool_path(name));
  return run(arguments, options);
}

void Model::run_this_test() const {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const Outcome outcome =
      run({std::filesystem::read_symlink("/proc/self/exe"),
           std::string{"--gtest_filter="} + test.test_suite_name() + "." + test.name()},
          {.environment = {"LIBPROF_ON_A_MODEL=1", "GTEST_OUTPUT=", "GTEST_COLOR=no"}});
  REQUIRE(outcome.out.find("[  SKIPPED ]") == std::string::npos, outcome.out);
  EXPECT_TRUE(outcome.status == 0 && outcome.out.find("[       OK ]") != std::string::npos)
      << outcome;
}

std::vector<std::string> model_names() {
  std::vector<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator{source_path("test/machines/models")})
    if (file.path().extension() == ".machine") names.push_back(file.path().stem());
  std::sort(names.begin(), names.end());
  return names;
}

const std::string& test_bed_problem() {
  constexpr int cannot_run_here = 77;
  static const std::string problem = [] {
    if (is_on_a_model()) return std::string{};
    const Outcome outcome = Model{"no-pmu"}.run({"true"});
    return outcome.status == cannot_run_here ? outcome.err : "";
  }();
  return problem;
}

bool is_on_a_model() { return getenv("LIBPROF_ON_A_MODEL") != nullptr; }

Words spin_on_cpus(int first_ms, int second_ms) {
  return {workload("two_cpus.c", "cc -O1 -g"), std::to_string(first_ms), std::to_string(second_ms)};
}

}  // namespace libprof::test
