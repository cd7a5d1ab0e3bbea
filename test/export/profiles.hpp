#pragma once

#include <gmock/gmock.h>

#include <libprof/profile.hpp>
#include <libprof/profile_difference.hpp>

#include "test/support/made_recording.hpp"
#include "test/support/recorded.hpp"

namespace libprof::test {

inline Profile detailed_profile(MadeRecording& made, ProfileOptions options = {}) {
  Recording recording{made.save()};
  options.symbols = made.symbols();
  options.detailed = true;
  return Profile{recording, options};
}

/// 100 ms on the thread "app", and then 100 ms on "worker".
inline void add_two_phases(MadeRecording& made) {
  constexpr uint64_t millisecond = 1'000'000;
  made.name(MadeRecording::pid, 101, "worker");
  for (int count = 0; count < 80; count++)
    made.sample({"main", "walk", "walk", "leaf"}, millisecond);
  for (int count = 0; count < 20; count++) made.sample({"main", "walk"}, millisecond);
  for (int count = 0; count < 60; count++) made.sample({"main", "leaf"}, millisecond, 101);
  for (int count = 0; count < 40; count++) made.sample({"main", "print"}, millisecond, 101);
}

inline Profile two_phases(const ProfileOptions& options = {}) {
  MadeRecording made;
  add_two_phases(made);
  return detailed_profile(made, options);
}

/// Beside `two_phases`, "print" is gone and "parse" is new.
inline Profile changed_phases() {
  MadeRecording made;
  made.sample({"main", "walk"}, 25'000'000);
  made.sample({"main", "parse"}, 75'000'000);
  return detailed_profile(made);
}

inline const Words hostile_names = {R"(</script><img src=x onerror="window.owned=1">)",
                                    "<!--<script>", "]]></title>&amp;'\"\\", "a;b 7",
                                    "caf\xc3\xa9 \xff\x1b[31m\xef\xbf\xbf"};

inline Profile hostile_profile() {
  MadeRecording made;
  made.name(MadeRecording::pid, MadeRecording::pid, "# <b>x\ny");
  uint64_t period = 10;
  for (const std::string& name : hostile_names) made.sample({name}, period--);
  return detailed_profile(made);
}

/// A real recording of test/workloads/shares.c, made once.
inline std::string shares_recording() {
  static const ScratchFolder folder;
  static const Outcome outcome =
      run_tool("record", {"-q", "-N", "-e", "cpu-clock:u", "--call-graph", "dwarf", "-o",
                          folder / "shares.data", "--", workload("shares.c"), "250", "1"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  return folder / "shares.data";
}

}  // namespace libprof::test
