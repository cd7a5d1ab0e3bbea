// What the tools do to the files that they write.

#include <gmock/gmock.h>

#include "test/support/process.hpp"

namespace libprof::test {
namespace {

/// Runs a script in a new folder, with the tools' path up to their names in $T.
Outcome run_script(const std::string& script) {
  const std::string stat = tool_path("stat");
  return run({"bash", "-c", "umask 022; mkdir new; cd new; " + script},
             {.environment = {"T=" + stat.substr(0, stat.size() - 4)}});
}

TEST(Output, AFullDiskLeavesTheEarlierFiles) {
  const Outcome outcome = run_script(R"(
    ${T}record -q -N -e page-faults -c 1 true || exit
    for name in a.html a.svg a.json a.tar counts events; do echo good >$name; done
    (trap '' XFSZ; ulimit -f 0
     for name in a.html a.svg a.json; do ${T}export -o $name && echo written; done
     ${T}stat -e page-faults -o counts true && echo written
     ${T}archive -o a.tar perf.data && echo written
     ${T}list -o events sw && echo written) 2>/dev/null | cat
    ${T}stat -e page-faults -o counts ./missing
    cat a.* counts events | uniq; ls -A | xargs)");
  EXPECT_EQ(outcome.out, "good\na.html a.json a.svg a.tar counts events perf.data\n") << outcome;
}

TEST(Output, PagesAndExportsHaveTheModeOfRecordings) {
  const Outcome outcome = run_script(R"(
    touch a.html; ${T}record -q -N -e page-faults -c 1 true &&
    ${T}export -o a.html -o a.svg -o a.json -o a.folded && stat -c %a a.* perf.data | uniq)");
  EXPECT_EQ(outcome.out, "600\n") << outcome;
}

TEST(Output, AClosedPipeLosesNoFile) {
  const Outcome outcome = run_script(R"(
    mkfifo pipe; exec 3<>pipe 4>pipe 3<&-
    closed() { env --default-signal=PIPE "$@" >&4 2>&4; }
    closed ${T}profile -e page-faults -c 1 true
    closed ${T}record -N -e page-faults -c 1 true
    closed ${T}export --format folded -o - -o a.folded
    closed ${T}diff --output diff.html perf.data perf.data
    find . -type f -size +0 | sort | xargs)");
  EXPECT_EQ(outcome.out, "./a.folded ./diff.html ./perf.data ./profile.html\n") << outcome;
}

}  // namespace
}  // namespace libprof::test
