#include <gmock/gmock.h>
#include <unistd.h>

#include <libprof/build_id_cache.hpp>

#include "libprof/base/format.hpp"
#include "test/cli/recorded_stacks.hpp"

namespace libprof::test {
namespace {

using testing::HasSubstr;

class Archive : public RecordingTest {
 protected:
  void record_program(const std::string& commands = "", const std::string& call_graph = "dwarf") {
    shell("cc -O2 -g -o program " + source_path("test/workloads/shares.c") + " " + commands);
    record(call_graph, {"-N", "./program", "20"});
  }

  Outcome pack(const Words& arguments = {}) { return run_tool("archive", arguments, here); }
  Outcome unpack(const std::string& archive) {
    return run_tool("archive", {"--unpack", folder / archive}, there);
  }

  /// With none of this machine's files but those in the other cache.
  Stacks script_there(const std::string& recording) {
    return read_stacks({tool_path("script"), "--symfs", other.path(), "-i", recording}, there);
  }

  std::string files_there() {
    return run({"sh", "-c", "find . ! -type d | LC_ALL=C sort"}, there).out;
  }

  ScratchFolder other;
  RunOptions there{.folder = other.path(), .environment = {"HOME=" + other.path()}};
  std::string unpacked = other / ".debug/recordings/perf.data";
};

TEST_F(Archive, GivesTheSameStacksOnAnotherMachine) {
  REQUIRE(have({"dwz"}), "needs dwz");
  record_program(
      "; cp program twin; dwz -m shared program twin; objcopy --only-keep-debug program debug;"
      "objcopy --strip-all --add-gnu-debuglink=debug program");
  const Stacks before = script({});
  EXPECT_TRUE(nearly_all(before, ";heavy;", ";round_of_work;heavy;spin (inlined);"));
  EXPECT_THAT(run_tool("buildid-cache", {"-M", "perf.data"}, here).out, HasSubstr("/program\n"));
  const Outcome packed = pack();
  EXPECT_THAT(packed.out, HasSubstr("--unpack perf.data.tar.zst")) << packed;
  shell("rm program twin shared debug perf.data; test $(ls) = perf.data.tar.zst");

  EXPECT_THAT(unpack("perf.data.tar.zst").out, HasSubstr(unpacked + "\n"));
  EXPECT_EQ(script_there(unpacked).counts, before.counts);
  EXPECT_EQ(run_tool("buildid-cache", {"-M", unpacked}, there).out, "");
  EXPECT_THAT(unpack("perf.data.tar.zst").out, HasSubstr(unpacked + ".1\n"));
}

TEST_F(Archive, BringsTheInlinedCallsOfSplitDebugInformation) {
  record_program("-gsplit-dwarf");
  const Stacks before = script({});
  EXPECT_TRUE(nearly_all(before, ";heavy;", ";heavy;spin (inlined);"));
  pack();
  shell("rm program *.dwo");
  EXPECT_EQ(unpack("perf.data.tar.zst").err, "");
  EXPECT_EQ(script_there(unpacked).counts, before.counts);
}

TEST_F(Archive, BringsTheNamesOfGeneratedCodeAndOfTheKernel) {
  const Outcome recorded = run_tool("record",
                                    {"-N", "-e", "cpu-clock", "--call-graph", "unwind", "sh", "-c",
                                     "$0 jit 20; $0 forked 20", workload("detours.c")},
                                    here);
  const Stacks before = script({});
  const Outcome packed = pack({"perf.data", "-vo", "all.tar"});
  unlink(lines_of(recorded.out).at(0).c_str());
  unpack("all.tar");
  EXPECT_GT(before.with(";jit;generated code;work;"), 10);
  EXPECT_EQ(script_there(unpacked).counts, before.counts);
  if (may_sample_kernel()) {
    EXPECT_THAT(files_there(), HasSubstr("/kallsyms\n")) << packed;
  }
}

TEST_F(Archive, GoesToAndComesFromPerf) {
  REQUIRE(!all_perfs().empty() && have({"bzip2"}), "needs perf and bzip2");
  record_program("-fno-omit-frame-pointer", "fp");
  EXPECT_EQ(pack({"--binaries-only", "-o", "ours.tar.gz"}).status, 0);
  // What `perf archive --all` does, whose script is seldom installed.
  shell(all_perfs()[0] +
        " buildid-cache -a $PWD/program; rm program;"
        "tar cjf perf.symbols.tar.bz2 -C .debug .; tar cjf all.tar.bz2 perf.data perf.symbols.*");
  EXPECT_EQ(unpack("all.tar.bz2").err, "");
  EXPECT_GT(script_there(unpacked).with(";heavy;"), 10);

  shell("rm -r .debug; mkdir .debug; tar xf ours.tar.gz -C .debug");
  EXPECT_GT(read_stacks({all_perfs()[0], "script", "--no-inline"}, here).with(";heavy;"), 10);
}

TEST_F(Archive, SaysWhatItCannotPack) {
  record_program("-Wl,--build-id=none");
  EXPECT_THAT(pack({"-o", "a.tar"}).err, HasSubstr("/program has no build id"));
  shell("rm program a.tar");
  EXPECT_THAT(pack({"-o", "a.zip"}).err, HasSubstr("end it in .tar.zst"));
  EXPECT_THAT(pack({"-o", "perf.data"}).err, HasSubstr("is the recording itself"));
  EXPECT_THAT(pack({"absent.data"}).err, HasSubstr("absent.data"));
  shell("test $(ls) = perf.data");
  EXPECT_THAT(pack({"-o", "a.tar"}).err, HasSubstr("/program is not on this machine"));
  EXPECT_THAT(unpack("perf.data").err, HasSubstr("cannot unpack"));

  shell("head -c 100000 a.tar >cut.tar");
  EXPECT_THAT(unpack("cut.tar").err, HasSubstr("pack or copy it again"));
}

TEST_F(Archive, UnpacksNothingOutsideTheCache) {
  const std::string id = *read_build_id(workload("shares.c"));
  shell(str_format(
      "mkdir target; echo text >text; ln -s $PWD/target link; mkfifo fifo;"
      "add() {{ tar rPf odd.tar --transform \"s,.*,$2,S\" $1; }};"
      "add link lib; add {0} lib/{1}/elf; add link .build-id/ab/cdef; add text x/abcdef/map;"
      "add text ../../up/1234/map; add text $PWD/target/5678/kallsyms; add text ../loose;"
      "add text recordings/..; add text recordings/../../loose; add fifo x/9999/map;"
      "add text x/aaaa/elf; add {0} x/bbbb/elf; add text x/cccc/.profile",
      workload("shares.c"), id));
  const Outcome outcome = unpack("odd.tar");
  EXPECT_THAT(outcome.out, HasSubstr("Unpacked 4 binaries"));
  EXPECT_THAT(outcome.err, HasSubstr("skipped 8 entries"));
  shell("rmdir target");
  const Words files = lines_of(files_there());
  EXPECT_EQ(files.size(), 8);
  EXPECT_THAT(files, testing::Each(testing::StartsWith("./.debug/")));
}

}  // namespace
}  // namespace libprof::test
