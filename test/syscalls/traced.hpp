#pragma once

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>

#include <libprof/error.hpp>
#include <libprof/tracer.hpp>

#include "libprof/base/descriptor.hpp"
#include "libprof/base/text.hpp"
#include "test/support/process.hpp"

namespace libprof::test {

/// A line without times and thread, and with single spaces.
inline std::string after_thread(const std::string& line) {
  return join(words_of(line.substr(line.find(' ', line.find("): ") + 3))), " ");
}

/// Expects a line with the parts of `pattern`, in which "…" stands for anything.
inline void expect_line(const Words& lines, const std::string& pattern) {
  const auto matches = [&](const std::string& line) {
    size_t at = 0;
    for (size_t start = 0, end = 0; start <= pattern.size(); start = end + std::size("…") - 1) {
      end = std::min(pattern.find("…", start), pattern.size());
      at = line.find(pattern.substr(start, end - start), at);
      if (at == std::string::npos) return false;
      at += end - start;
    }
    return true;
  };
  if (std::any_of(lines.begin(), lines.end(), matches)) return;
  std::string near;
  for (const std::string& line : lines)
    if (line.starts_with(pattern.substr(0, pattern.find('(') + 1))) near += "\n  " + line;
  ADD_FAILURE() << "no line like\n  " << pattern << "\namong" << near;
}

/// A SystemCall that lasts.
struct Call {
  explicit Call(const SystemCall& call)
      : name(call.name()),
        comm(call.comm()),
        pid(call.pid()),
        tid(call.tid()),
        state(call.state()),
        duration(call.duration()),
        result(call.result()),
        error(call.error()),
        arguments(call.arguments()) {
    call.append_to(text, {.comm = false});
    text = after_thread(text);
  }

  std::string name;
  std::string comm;
  int pid;
  int tid;
  SystemCall::State state;
  std::optional<std::chrono::nanoseconds> duration;
  std::optional<int64_t> result;
  int error;
  std::vector<SystemCallArgument> arguments;
  std::string text;
};

struct Trace {
  std::vector<Call> calls;
  TraceSummary summary;
  std::string output;

  Tracer::Visitor collect() {
    return [this](const SystemCall& call) { calls.emplace_back(call); };
  }
  Words texts() const {
    Words all;
    for (const Call& call : calls) all.push_back(call.text);
    return all;
  }
  const Call& last(std::string_view name) const {
    const auto found = std::find_if(calls.rbegin(), calls.rend(),
                                    [&](const Call& call) { return call.name == name; });
    if (found == calls.rend()) throw std::runtime_error{"no call of " + std::string{name}};
    return *found;
  }
  void expect(const std::string& pattern) const { expect_line(texts(), pattern); }
};

inline Trace trace(const Words& words, const TracerOptions& options = {}) {
  const ScratchFolder folder;
  const Descriptor out{open(folder.write("out", "").c_str(), O_WRONLY | O_CLOEXEC)};
  Command command{words, {.output = out.get(), .error = out.get()}};
  Tracer tracer{Target::command(command), options};
  Trace seen;
  const int status = tracer.run(command, seen.collect()).status;
  seen.summary = tracer.summary();
  seen.output = contents_of(folder / "out");
  EXPECT_EQ(status, 0) << seen.output;
  return seen;
}

inline Words calls_program(const std::string& mode, const ScratchFolder& folder) {
  return {workload("calls.c", "cc -pthread"), mode, folder.path()};
}

/// Why this machine and user cannot have all of the tracer, or nothing. A program that the kernel
/// refuses is a fault and no reason.
inline const std::string& tracing_obstacle() {
  static const std::string obstacle = []() -> std::string {
    try {
      const Tracer tracer{Target::this_thread(), {.calls = {"read"}}};
      for (const std::string& warning : tracer.summary().warnings)
        if (warning.find("refused the BPF program") == std::string::npos) return warning;
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  }();
  return obstacle;
}

}  // namespace libprof::test

#define REQUIRE_TRACING() \
  REQUIRE(::libprof::test::tracing_obstacle().empty(), ::libprof::test::tracing_obstacle())
