// Whole stacks, from libprof-record to libprof-script.

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <libprof/recording_writer.hpp>

#include "libprof/base/format.hpp"
#include "libprof/record/encode.hpp"
#include "test/cli/recorded_stacks.hpp"

namespace libprof::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

/// The frames of `shares` from main on.
std::string descent(int depth) {
  std::string frames = ";main;";
  for (int level = 0; level <= depth; level++) frames += "descend;";
  return frames + "round_of_work;";
}

std::string with_frame_pointers(const std::string& source) {
  return workload(source, "gcc -O0 -fno-omit-frame-pointer -falign-functions=1");
}

class WholeStacks : public RecordingTest {
 protected:
  void expect_whole(const Stacks& stacks, const std::string& selected, const std::string& frames) {
    EXPECT_TRUE(nearly_all(stacks, selected, frames));
    EXPECT_TRUE(nearly_all(stacks, selected, ";_start;"));
  }

  void expect_whole_detours(const Stacks& stacks) {
    expect_whole(stacks, ";variable_frame;", ";main;frames;realigned_frame;variable_frame;");
    expect_whole(stacks, ";compare;", ";main;callback;");
    expect_whole(stacks, ";handler;", ";main;signalled;");
    expect_whole(stacks, ";vdso;", ";main;vdso;");
    expect_whole(stacks, ";generated code;", ";main;jit;generated code;work;");
    expect_whole(stacks, ";ends_in_call;", ";main;ends_in_call;never_returns;");
    expect_whole(stacks, ";trapped;", ";main;trapped;traps_at_once;");
    EXPECT_GE(stacks.with(";thread_main;work;"), 10);
  }

  size_t size_of(const std::string& name) {
    struct stat status{};
    stat((folder / name).c_str(), &status);
    return status.st_size;
  }
};

class EveryBuild : public WholeStacks, public testing::WithParamInterface<const char*> {};

TEST_P(EveryBuild, IsUnwound) {
  const std::string compiler = GetParam();
  REQUIRE(have({compiler, "ld.gold", "ld.lld", "ld.mold"}), "needs " + compiler + " and 4 linkers");
  Words programs;
  std::string build;
  int combinations = 0;
  for (const char* level : {"O0", "O2"}) {
    str_append(build, "{0} -{1} -fPIE -c {2} -o pie.o\n{0} -{1} -fno-PIE -c {2} -o no-pie.o\n",
               compiler, level, source_path("test/workloads/shares.c"));
    for (const char* linker : {"bfd", "gold", "lld", "mold"})
      for (const std::string layout : {"pie", "no-pie", "static"}) {
        // One in five still has each level, linker and layout.
        if (combinations++ % 5 != 0 && !std::getenv("LIBPROF_THOROUGH")) continue;
        programs.push_back(str_format("{}-{}-{}", level, linker, layout));
        str_append(build, "{} -fuse-ld={} -{} {}.o -o {}\n", compiler, linker, layout,
                   layout == "pie" ? "pie" : "no-pie", programs.back());
      }
  }
  shell(build);
  record("dwarf", {"-N", "sh", "-c", "for program in O*; do ./$program 12; done"});
  const Stacks stacks = script();
  size_t samples = 0;
  size_t whole = 0;
  for (const std::string& program : programs) {
    EXPECT_GE(stacks.with(program + ";", ";heavy;"), 5) << program;
    EXPECT_EQ(stacks.with(program + ";", ";heavy;"),
              stacks.with(program + ";_start;", descent(3) + "heavy;"))
        << program;
    samples += stacks.with(program + ";");
    whole += stacks.with(program + ";_start;") + stacks.with(program + ";_dl_start_user;");
  }
  EXPECT_GE(whole * 100, samples * 99) << stacks.warnings;
  std::printf("%zu builds: %zu of %zu stacks are whole\n", programs.size(), whole, samples);
}

INSTANTIATE_TEST_SUITE_P(Compilers, EveryBuild, testing::Values("gcc", "clang"));

class EitherUnwinding : public WholeStacks, public testing::WithParamInterface<const char*> {};

TEST_P(EitherUnwinding, CrossesEachKindOfFrame) {
  const Outcome recorded =
      record(GetParam(), {"sh", "-c",
                          "for mode in frames callback signalled threaded vdso trapped ends_in_call"
                          " jit; do $0 $mode 40; done",
                          workload("detours.c", "gcc -Os")});
  const Stacks stacks = script();
  unlink(lines_of(recorded.out).at(0).c_str());
  expect_whole_detours(stacks);
  EXPECT_THAT(stacks.warnings + recorded.err, Not(ContainsRegex("[0-9][0-9] of [0-9]+ stacks")));
}

TEST_P(EitherUnwinding, ReportsStacksThatTheDumpCuts) {
  const Outcome recorded =
      record(GetParam() + std::string{",4096"}, {workload("shares.c"), "30", "60"});
  const auto cut = ContainsRegex("stacks \\((9.|100)\\..%\\) are cut.*--call-graph unwind,65528");
  EXPECT_THAT(script().warnings, cut);
  const Outcome report = run_tool("report", {"--stdio"}, here);
  EXPECT_THAT(report.out + report.err, cut);
  EXPECT_EQ(testing::Value(recorded.err, cut), GetParam() == std::string{"unwind"}) << recorded;
}

TEST_P(EitherUnwinding, ReportsAlternateSignalStacks) {
  record(GetParam(), {workload("detours.c"), "alternate", "50"});
  const Stacks stacks = script();
  EXPECT_TRUE(nearly_all(stacks, ";work;", ";handler;work;"));
  EXPECT_THAT(stacks.warnings, ContainsRegex("[0-9][0-9] of .* end in a signal handler.*graph fp"));
}

TEST_P(EitherUnwinding, JoinsKernelAndUserFrames) {
  REQUIRE(may_sample_kernel(), "needs to sample the kernel");
  ASSERT_EQ(run_tool("record",
                     {"-N", "-e", "cpu-clock", "--call-graph", GetParam(), "dd", "if=/dev/zero",
                      "of=/dev/null", "bs=1M", "count=1000"},
                     here)
                .status,
            0);
  EXPECT_TRUE(nearly_all(script(), ";vfs_read;", ";__libc_start_main"));
}

TEST_P(EitherUnwinding, GivesJavaScriptAndNativeFramesInOneStack) {
  REQUIRE(have({"node"}), "needs Node.js");
  const Outcome recorded = record(
      GetParam() + std::string{",32768"},
      {"-N", "-F", "1000", "sh", "-c", "echo /tmp/perf-$$.map; exec node --perf-basic-prof $0 0.5",
       source_path("test/workloads/parser.js")});
  const Stacks stacks = script();
  unlink(lines_of(recorded.out).at(0).c_str());
  EXPECT_GE(stacks.with("parser.js:", "Json"), 10) << stacks.warnings;
  EXPECT_GE(stacks.with("parser.js:", "node::Start") * 100, stacks.with("parser.js:") * 97)
      << stacks.warnings;
}

INSTANTIATE_TEST_SUITE_P(Modes, EitherUnwinding, testing::Values("dwarf", "unwind"));

TEST_F(WholeStacks, UnwindingWhileRecordingGivesSmallFilesThatPerfReads) {
  const Words command{workload("shares.c"), "100", "60"};
  record("unwind", command);
  expect_whole(script(), ";round_of_work;", descent(60));
  REQUIRE(!all_perfs().empty(), "needs perf");
  for (const std::string& perf : all_perfs())
    expect_whole(read_stacks({perf, "script", "--no-inline"}, here), ";round_of_work;",
                 descent(60));

  Words dwarf{all_perfs()[0], "record", "-e", "cpu-clock:u", "--call-graph", "dwarf", "-Nodwarf"};
  dwarf.insert(dwarf.end(), command.begin(), command.end());
  REQUIRE(run(dwarf, here).status == 0, "perf cannot record here");
  EXPECT_LT(size_of("perf.data") * 10, size_of("dwarf"));
}

TEST_F(WholeStacks, PerfReadsChainsWithSignalFramesAndCutOnes) {
  REQUIRE(!all_perfs().empty(), "needs perf");
  record("unwind", {"sh", "-c", "$0 trapped 40; $0 alternate 40", workload("detours.c")});
  for (const std::string& perf : all_perfs()) {
    const Stacks stacks = read_stacks({perf, "script", "--no-inline"}, here);
    expect_whole(stacks, ";never_returns;", ";traps_at_once;");
    EXPECT_GE(stacks.with(";handler;work;"), 10);
  }
}

TEST_F(WholeStacks, OnlyTheEventsThatAskAreUnwound) {
  const Outcome recorded =
      run_tool("record",
               {"-e", "cpu-clock/call-graph=unwind/u,task-clock/call-graph=dwarf/u",
                workload("shares.c"), "30"},
               here);
  ASSERT_EQ(recorded.status, 0) << recorded;
  const Words events = lines_of(run_tool("evlist", {"-v"}, here).out);
  EXPECT_THAT(events.at(0), Not(HasSubstr("_USER")));
  EXPECT_THAT(events.at(1), HasSubstr("REGS_USER|STACK_USER"));
  expect_whole(script(), ";round_of_work;", descent(3));
}

TEST_F(WholeStacks, FramePointersNameACallThatEndsItsFunction) {
  record("fp", {with_frame_pointers("detours.c"), "ends_in_call", "40"});
  EXPECT_TRUE(nearly_all(script(), ";work;", ";main;ends_in_call;never_returns;work;"));
}

TEST_F(WholeStacks, FramePointersReportTheKernelsDepthLimit) {
  record("fp,20", {with_frame_pointers("shares.c"), "20", "60"});
  EXPECT_THAT(script().warnings, ContainsRegex("are cut at the limit.*--call-graph unwind"));
}

TEST_F(WholeStacks, FramePointersJoinKernelAndUserFrames) {
  REQUIRE(may_sample_kernel(), "needs to sample the kernel");
  ASSERT_EQ(run_tool("record",
                     {"-N", "-e", "cpu-clock", "-F", "10000", "-g",
                      with_frame_pointers("detours.c"), "forked", "300"},
                     here)
                .status,
            0);
  EXPECT_TRUE(nearly_all(script(), ";kernel_clone;", ";main;"));
}

// Few machines have branch records, so a real frame-pointer recording is rewritten as the one that
// the CPU would have given.
TEST_F(WholeStacks, BranchRecordsGiveTheSameStacksAsInPerf) {
  record("fp", {"-o", "fp.data", with_frame_pointers("shares.c"), "20"});
  Recording original{folder / "fp.data"};
  RecordedEvent event = original.events()[0];
  event.attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
  event.attr->sample_type &= ~uint64_t{PERF_SAMPLE_REGS_USER};
  event.attr->branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK;
  RecordingWriter writer{folder / "perf.data", {event}};
  for (const Record& record : original) {
    const auto sample = record.sample();
    if (!sample) {
      if (record.event_index()) writer.write(record);
      continue;
    }
    const PackedSpan<uint64_t> chain = *sample->call_chain();  // the marker, the ip, its callers
    ByteBuffer bytes;
    RecordBuilder rewritten{bytes, RecordType::sample, record.misc()};
    rewritten.put_bytes(
        {record.bytes().data() + 8, sample->bytes_of(PERF_SAMPLE_CALLCHAIN).data()});
    rewritten.put(uint64_t{2}).put(chain[0]).put(chain[1]).put(uint64_t{chain.size() - 2});
    for (size_t i = 2; i < chain.size(); i++) rewritten.put(Branch{chain[i] - 4, chain[i - 1], 0});
    rewritten.finish();
    writer.write(bytes);
  }
  writer.finish();
  EXPECT_TRUE(nearly_all(script(), ";heavy;", descent(3) + "heavy;"));
  for (const std::string& perf : all_perfs())
    EXPECT_EQ(read_stacks({perf, "script", "--no-inline"}, here).with(descent(3) + "heavy;"),
              script().with(descent(3) + "heavy;"));
}

class Arm64Recording : public WholeStacks {
 protected:
  void SetUp() override {
    REQUIRE(exists(files + "/unwind.data"), "needs the arm64 guest: test/run --guests");
  }

  Stacks stacks_of(const std::string& call_graph) {
    return script({"-i", str_format("{}/{}.data", files, call_graph), "--symfs", files,
                   "--buildid-dir", files + "/.debug"});
  }

  const std::string files = build_path("arm64-recorder/files");
};

TEST_F(Arm64Recording, IsUnwoundOnThisMachine) {
  const Stacks stacks = stacks_of("dwarf");
  expect_whole(stacks, ";round_of_work;", descent(3));
  expect_whole_detours(stacks);
}

TEST_F(Arm64Recording, WasUnwoundWhileItWasMade) {
  const Stacks stacks = stacks_of("unwind");
  expect_whole(stacks, ";round_of_work;", descent(60));
  expect_whole_detours(stacks);
}

TEST_F(Arm64Recording, CrossesAFrameOfSveVectors) {
  expect_whole(stacks_of("sve"), ";spin;", ";main;keeps_vector;spin;");
}

TEST_F(Arm64Recording, HasTheCallerOfALeafByFramePointers) {
  EXPECT_TRUE(nearly_all(stacks_of("fp"), ";heavy;", descent(3) + "heavy;"));
}

}  // namespace
}  // namespace libprof::test
