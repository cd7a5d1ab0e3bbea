#pragma once

#include <sys/types.h>

#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

#include "test/support/fixtures.hpp"

namespace libprof::test {

using Words = std::vector<std::string>;

struct Outcome {
  int status = 0;  // the exit status, or 128 plus the signal
  std::string out;
  std::string err;
};
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

struct RunOptions {
  std::string folder;               // the working folder; a scratch one if empty
  std::string input = "/dev/null";  // the file on standard input
  Words environment;                // "NAME=value", over the test's own
  bool as_nobody = false;           // if the test runs as root; otherwise as the test's own user
};

/// A program that runs beside the test, with an empty HOME and no debuginfod servers. It is killed
/// if it outlives this object.
class Process {
 public:
  explicit Process(const Words& command, const RunOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  /// What it has printed so far.
  Outcome output() const;
  Outcome wait();

 private:
  ScratchFolder home_;
  pid_t pid_ = -1;
};

Outcome run(const Words& command, const RunOptions& options = {});
/// Runs libprof-NAME.
Outcome run_tool(const std::string& name, Words arguments, const RunOptions& options = {});

/// Runs `body` in a forked child without privileges. Its failed expectations fail the test.
void as_nobody(const std::function<void()>& body);

/// Polls for up to 20 s. For waiting on another process, never for measuring.
bool eventually(const std::function<bool()>& condition);

}  // namespace libprof::test
