// Right names, from libprof-record to libprof-script.

#include <gmock/gmock.h>
#include <unistd.h>

#include <csignal>

#include "libprof/base/format.hpp"
#include "test/cli/recorded_stacks.hpp"
#include "test/support/guest.hpp"

namespace libprof::test {
namespace {

using testing::HasSubstr;

class RightNames : public RecordingTest {
 protected:
  /// Builds `shares` as ./program.
  void build(const std::string& compiler) {
    shell(compiler + " -O2 -o program " + source_path("test/workloads/shares.c"));
  }

  testing::AssertionResult has_names(const Stacks& stacks) {
    return nearly_all(stacks, ";round_of_work;", ";main;descend;descend;descend;descend;round_of");
  }

  /// Once `process` runs a program of that name, removes ./program and records for a moment.
  void attach_after_removal(const std::string& call_graph, const Process& process) {
    ASSERT_TRUE(eventually([&] {
      return contents_of(str_format("/proc/{}/comm", process.pid())) == "program\n";
    })) << process.output();
    unlink((folder / "program").c_str());
    record(call_graph,
           {"-p", std::to_string(process.pid()), workload("detours.c"), "frames", "150"});
    kill(process.pid(), SIGKILL);
  }

  bool can_unshare() { return run({"unshare", "-mpf", "true"}).status == 0; }
};

TEST_F(RightNames, OfInlinedCallsInAPie) {
  build("cc -g -pie -fPIE");
  record("unwind", {"./program", "30"});
  EXPECT_TRUE(nearly_all(script({"--inline"}), ";heavy;", ";heavy;spin (inlined);"));
  EXPECT_EQ(script({"--no-inline"}).with("spin"), 0);
  EXPECT_THAT(run_tool("script", {"-F", "ip,sym,srcline"}, here).out, HasSubstr("shares.c:12"));
}

TEST_F(RightNames, OfCxxFunctionsAreAsInTheCurrentPerf) {
  folder.write(
      "spin.cpp",
      "template <class T> T spin(T n) { volatile T x = 0; while (n--) x = x * 3; return x; }"
      "int main() { return spin(20'000'000L); }");
  shell("cc spin.cpp -o program");
  record("unwind", {"./program"});
  EXPECT_GT(script().with(";main;long spin<long>(long);"), 0);
  EXPECT_GT(script({"--no-demangle-parameters"}).with(";main;spin<long>;"), 0);
  EXPECT_GT(script({"--no-demangle"}).with(";main;_Z4spinIlET_S0_;"), 0);
  REQUIRE(!current_perf().empty(), "needs the current perf");
  EXPECT_GT(
      read_stacks({current_perf(), "script", "--no-inline"}, here).with(";long spin<long>(long);"),
      0);
}

TEST_F(RightNames, OfADeletedBinary) {
  for (const char* call_graph : {"unwind", "dwarf"}) {
    shell("rm -rf .debug");
    build("cc");
    Process process{{"./program", "100000"}, here};
    attach_after_removal(call_graph, process);
    process.wait();
    EXPECT_TRUE(has_names(script())) << call_graph;
  }
}

TEST_F(RightNames, OfABinaryThatIsReplacedWhileItRuns) {
  build("cc -Dheavy=other -Dround_of_work=other_round");
  shell("mv program other");
  build("cc");
  record("unwind", {"sh", "-c",
                    "./program 300 & until [ /proc/$!/exe -ef program ]; do :; done;"
                    "mv other program; wait; ./program 30"});
  const Stacks stacks = script();
  EXPECT_TRUE(has_names(stacks));
  EXPECT_GE(stacks.with(";other_round;other;"), 10);
  EXPECT_GT(stacks.with(";round_of_work;heavy;"), 3 * stacks.with(";other_round;other;"));
}

TEST_F(RightNames, OfABinaryInAnotherMountNamespace) {
  REQUIRE(can_unshare(), "needs to make namespaces");
  build("cc");
  shell("mkdir inside; cp " + workload("detours.c") + " inside/program");
  record("unwind", {"unshare", "-m", "sh", "-c",
                    "mount -t tmpfs none inside; cp program inside; inside/program 300"});
  EXPECT_TRUE(has_names(script()));
}

TEST_F(RightNames, AreUnknownAfterARebuildWithoutBuildId) {
  build("cc -Wl,--build-id=none");
  record("unwind", {"-N", "./program", "30"});
  EXPECT_TRUE(has_names(script()));
  build("cc -Wl,--build-id=none -Dheavy=other");
  const Stacks stacks = script();
  EXPECT_EQ(stacks.with(";other;") + stacks.with(";descend;"), 0);
  EXPECT_GE(stacks.with(";[unknown];[unknown];"), 10);
  EXPECT_THAT(stacks.warnings, HasSubstr(folder / "program"));
}

TEST_F(RightNames, AreUnknownAfterARewriteInTheSameSecond) {
  build("cc -Wl,--build-id=none -Dheavy=other");
  shell("mv program other");
  build("cc -Wl,--build-id=none");
  for (const std::string output : {"-o perf.data", "-o - >perf.data"}) {
    shell("cp program run;" + tool_path("record") + " -e cpu-clock:u -g " + output + " ./run 30");
    EXPECT_GT(script().with(";heavy;"), 0) << output;
    shell("cp other run; touch -r run perf.data");
    const Stacks stacks = script();
    EXPECT_EQ(stacks.with(";other;"), 0) << output;
    EXPECT_THAT(stacks.warnings, HasSubstr("rewritten since it ran")) << output;
  }
}

TEST_F(RightNames, ThatCouldNotBeKeptAreReportedByTheRecorder) {
  build("cc");
  const Outcome outcome =
      record("fp", {"sh", "-c", "kill -STOP $PPID; ./program 30; rm program; kill -CONT $PPID"});
  EXPECT_THAT(outcome.err, HasSubstr("/program was gone before it could be kept"));
}

TEST_F(RightNames, ThatNoSampleHasGetAHint) {
  record("fp", {workload("shares.c"), "30"});
  const auto warnings = [&](const Words& flags) { return run_tool("report", flags, here).err; };
  for (const char* flag : {"-S", "-d", "-c"})
    EXPECT_THAT(warnings({flag, "nosuch"}), HasSubstr("widen the filters")) << flag;
  EXPECT_THAT(warnings({"-S", "heavy"}), testing::Not(HasSubstr("widen the filters")));
  EXPECT_THAT(warnings({"--vmlinux", workload("shares.c")}), HasSubstr("is no kernel"));
}

TEST_F(RightNames, DuringExecAreNotBlamedOnUnwindRules) {
  REQUIRE(may_sample_kernel(), "needs to sample the kernel");
  const Outcome outcome = run_tool(
      "record", {"-N", "-e", "cpu-clock:k", "-c", "50000", "--call-graph", "unwind", "true"}, here);
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, testing::Not(HasSubstr("neither unwind rules")));
}

TEST_F(RightNames, ComeFromTheBestSymbolsThatExist) {
  build("cc -g -rdynamic -fno-asynchronous-unwind-tables");
  shell(
      "objcopy --only-keep-debug program program.debug;"
      "objcopy --strip-all --add-gnu-debuglink=program.debug program");
  record("dwarf", {"-N", "./program", "30"});
  EXPECT_TRUE(nearly_all(script({"--inline"}), ";heavy;", "descend;round_of_work;heavy;spin (inl"));
  shell("rm program.debug");
  EXPECT_GE(script().with(";heavy;"), 10);

  REQUIRE(have({"xz"}), "needs xz");
  build("cc");
  shell(
      "objcopy --only-keep-debug program mini; xz mini;"
      "objcopy --strip-all --add-section .gnu_debugdata=mini.xz program");
  record("dwarf", {"-N", "./program", "30"});
  EXPECT_TRUE(has_names(script()));
}

TEST_F(RightNames, OfGeneratedCodeInAMemfd) {
  const Outcome recorded =
      record("unwind", {"env", "IN_MEMFD=1", workload("detours.c"), "jit", "40"});
  unlink(lines_of(recorded.out).at(0).c_str());
  EXPECT_TRUE(nearly_all(script(), ";work;", ";main;jit;generated code;work;"));
}

TEST_F(RightNames, OfGeneratedCodeInAContainer) {
  REQUIRE(can_unshare(), "needs to make namespaces");
  // The program is opened before its folder is hidden, and its map is gone with the namespace.
  const std::string inside =
      "exec 3<$0; mount -t tmpfs none /tmp; cat <&3 >/tmp/jit; chmod +x /tmp/jit;"
      "exec /tmp/jit jit 400";
  record("unwind", {"unshare", "-mpf", "--mount-proc", "sh", "-c", inside, workload("detours.c")});
  EXPECT_TRUE(nearly_all(script(), ";work;", ";main;jit;generated code;work;"));
}

TEST_F(RightNames, OfGeneratedCodeFromADumpThatIsGoneSince) {
  REQUIRE(have({"node"}), "needs Node.js");
  record("fp", {"-k", "mono", "-F", "1000", "node", "--perf-prof",
                source_path("test/workloads/parser.js"), "0.6"});
  shell("rm jit-*.dump");
  EXPECT_GE(script().with("parser.js:", "node::"), 10);
}

TEST_F(RightNames, OfTheVdso) {
  record("unwind", {workload("detours.c"), "vdso", "50"});
  EXPECT_GT(script().with(";main;vdso;", "_clock_gettime"), 10);
}

class GuestNames : public RecordingTest {};

// The guest reads /usr through modules.
TEST_F(GuestNames, OfModulesInKernelStacks) {
  REQUIRE_GUEST();
  ASSERT_EQ(run_tool("record", {"-F", "500", "-g", "ls", "-lR", "/usr/include/linux"}, here).status,
            0);
  const Stacks stacks = script();
  EXPECT_GT(stacks.with(";do_syscall_64;", ";p9_client_rpc;"), 0) << stacks.warnings;
}

}  // namespace
}  // namespace libprof::test
