#pragma once

#include <unistd.h>

#include <libprof/error.hpp>

#include "libprof/tracepoint/tracefs.hpp"
#include "test/support/process.hpp"

namespace libprof::test {

/// Whether this user may write a file of tracefs, such as "uprobe_events".
inline bool may_write_tracefs(const std::string& file) try {
  return access((Tracefs{}.root() + "/" + file).c_str(), W_OK) == 0;
} catch (const Error&) {
  return false;
}

/// perf mounts tracefs where it finds none, so it gets a mount namespace of its own.
inline Outcome run_perf_apart(const std::string& perf, Words arguments,
                              const RunOptions& options = {}) {
  arguments.insert(arguments.begin(),
                   {"unshare", "-m", "sh", "-c",
                    "mount -t tracefs none /sys/kernel/tracing 2>&-; exec \"$@\"", "sh", perf});
  return run(arguments, options);
}

}  // namespace libprof::test

#define REQUIRE_TRACEPOINTS() \
  REQUIRE(::libprof::test::may_write_tracefs("set_event"), "needs root and tracefs")
#define REQUIRE_UPROBES() \
  REQUIRE(::libprof::test::may_write_tracefs("uprobe_events"), "needs root and uprobes")
#define REQUIRE_PERF_APART()                                               \
  REQUIRE(!::libprof::test::current_perf().empty() &&                      \
              ::libprof::test::run({"unshare", "-m", "true"}).status == 0, \
          "needs the current perf, and a mount namespace")
