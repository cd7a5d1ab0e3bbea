#pragma once

// Runs programs on models of real machines. README.md describes the models.

#include <string>
#include <vector>

#include "test/support/fixtures.hpp"
#include "test/support/process.hpp"

namespace libprof::test {

class Model {
 public:
  /// `name` is one of `model_names()`, or the path of a machine's file. `changes` are lines that
  /// follow the file's own, and so replace them: "[cores]\nrate instructions = 2.2".
  explicit Model(const std::string& name, const std::string& changes = {});

  /// The command line that runs `command` on this machine, for `Process`.
  Words command(Words command) const;
  Outcome run(const Words& command, const RunOptions& options = {}) const;
  /// Runs libprof-NAME.
  Outcome run_tool(const std::string& name, Words arguments, const RunOptions& options = {}) const;

  /// Runs the current test again on this machine, and fails if it does. See ON_MODEL.
  void run_this_test() const;

 private:
  ScratchFolder folder_;
  std::string file_;
};

/// The files in models/, without their endings.
std::vector<std::string> model_names();
/// Why no model can run here, or nothing.
const std::string& test_bed_problem();
bool is_on_a_model();

/// A command that spends these CPU times in `first` on CPU 0, and then in `second` on CPU 1.
Words spin_on_cpus(int first_ms, int second_ms = 0);

}  // namespace libprof::test

#define REQUIRE_TEST_BED() \
  REQUIRE(::libprof::test::test_bed_problem().empty(), ::libprof::test::test_bed_problem())

/// The rest of the test runs on `Model{...}`, in a process of its own.
#define ON_MODEL(...)                                           \
  if (!::libprof::test::is_on_a_model()) {                      \
    REQUIRE_TEST_BED();                                         \
    return ::libprof::test::Model{__VA_ARGS__}.run_this_test(); \
  }
