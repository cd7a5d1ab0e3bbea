// The paths that recordings, binaries and profiled programs give, and who may read a recording.

#include <unistd.h>

#include "libprof/base/stored_file.hpp"
#include "libprof/config.hpp"
#include "libprof/symbols/binary_store.hpp"
#include "test/fuzz/tool_input.hpp"
#include "test/support/recorded.hpp"

namespace libprof::test {
namespace {

using testing::HasSubstr;

/// ./fifo has a writer that waits, and so notices even an open that would not block.
class UntrustedPaths : public ToolInput {
 protected:
  UntrustedPaths() {
    shell("mkfifo fifo");
    writer_.emplace(Words{"sh", "-c", "echo waits; exec 3>fifo; echo opened"}, here);
    EXPECT_TRUE(eventually([&] { return !writer_->output().out.empty(); }));
  }

  void expect_fifo_unopened_by(const Words& lines) {
    for (const std::string& line : lines) {
      const Outcome outcome = tool(line);
      EXPECT_LE(outcome.status, 1) << line << "\n" << outcome;
      EXPECT_EQ(writer_->output().out, "waits\n") << line;
    }
  }

  void expect_fifo_unopened_for_program() {
    MadeRecording made;
    sample_program(made);
    save(made);
    shell("touch -d tomorrow perf.data");
    EXPECT_THAT(tool("script").out, HasSubstr("shapes::outer"));
    expect_fifo_unopened_by(reading_tools());
    expect_fifo_unopened_by({"annotate --data-type", "type -x program --list",
                             "probe -x program -V main", "probe -x program -L main"});
  }

  std::optional<Process> writer_;
};

TEST_F(UntrustedPaths, OfARecordingOpenNoFifo) {
  shell("mkdir tmp; for name in jit-100.dump module.ko tmp/perf-100.map; do ln fifo $name; done");
  const std::vector<std::byte> id(20, std::byte{0xab});
  for (const std::string& root : {std::string{}, folder.path()}) {
    MadeRecording made;
    made.map(MadeRecording::pid, base, 4096, root + "/fifo");
    made.map(MadeRecording::pid, base + 4096, 4096, root + "/jit-100.dump");
    made.sample_at(MadeRecording::pid, MadeRecording::pid, {base, base + 4100, 0x700008});
    save(made);
    const std::string symfs = root.empty() ? " --symfs " + folder.path() : "";
    expect_said({"script" + symfs}, "fifo is not a regular file");
    expect_fifo_unopened_by(root.empty() ? Words{"report" + symfs} : reading_tools());
  }
  BinaryStore store{{.cache_folder = "", .debuginfod = false}, {}};
  const std::string module = folder / "module.ko";
  EXPECT_FALSE(store.kernel_binary({.length = 1, .path = module, .build_id = id}).symbol_at(0, 0));
  EXPECT_EQ(writer_->output().out, "waits\n");

  shell("cat fifo");
  EXPECT_EQ(writer_->wait().out, "waits\nopened\n");
}

TEST_F(UntrustedPaths, OfSplitUnitsOpenNoFifo) {
  shell(
      "cc -O2 -g -gsplit-dwarf -c $SOURCE -o $PWD/a.o; cc a.o -o program; grep -q $PWD/a.dwo a.o;"
      "ln -f fifo a.dwo; ln fifo program.dwp");
  expect_fifo_unopened_for_program();
}

TEST_F(UntrustedPaths, OfSourcesAndSharedDebugFilesOpenNoFifo) {
  REQUIRE(!find_program("dwz").empty(), "needs dwz");
  shell(
      "cp $SOURCE a.cpp; cc -O2 -g $PWD/a.cpp -o program; cp program twin;"
      "dwz -m $PWD/shared program twin; ln -f fifo shared; ln -f fifo a.cpp");
  expect_fifo_unopened_for_program();
}

TEST_F(UntrustedPaths, OfDebugLinksOpenNoFifo) {
  shell(
      "cc -O2 $SOURCE -o program; echo >debug; objcopy --add-gnu-debuglink=debug program;"
      "ln -f fifo debug");
  expect_fifo_unopened_for_program();
}

TEST_F(UntrustedPaths, OpenNoDeviceAndNoInterfaceOfTheKernel) {
  shell("ln -s /proc/self/status link; echo text >file");
  for (const std::string& path : Words{"/dev/null", "/proc/self/status", folder / "link"}) {
    EXPECT_FALSE(open_stored_file(path)) << path;
    EXPECT_EQ(errno, EINVAL) << path;
  }
  EXPECT_TRUE(open_stored_file("/proc/self/exe"));
  EXPECT_EQ(read_stored_file(folder / "file", 5), "text\n");
  EXPECT_EQ(read_stored_file(folder / "file", 4), std::nullopt);

  MadeRecording made;
  made.map(MadeRecording::pid, base, 4096, "/proc/self/status");
  made.sample_at(MadeRecording::pid, MadeRecording::pid, {base});
  save(made);
  expect_said({"script"}, "/proc/self/status is not a regular file");
}

TEST_F(UntrustedPaths, FollowNoStrangersLinkToAJitMap) {
  shell("mkdir tmp; echo '1000 10 secret' >private; ln -s ../private tmp/perf-7.map");
  const auto use_map = [&] {
    BinaryStore store{{.symfs = folder.path(), .cache_folder = ""}, {}};
    Binary& code = store.user_binary({.pid = 7, .start = 0x1000, .path = "//anon"});
    return code.keep_in(BuildIdCache{folder / "cache"}) ? "copied" : code.problem().message;
  };
  EXPECT_EQ(use_map(), "copied");
  REQUIRE(lchown((folder / "tmp/perf-7.map").c_str(), 12345, 12345) == 0, "the rest needs root");
  EXPECT_THAT(use_map(), HasSubstr("another user's link"));
}

class RecordingModes : public ToolInput {};

TEST_F(RecordingModes, AreTheOwnersAloneWhateverTheUmask) {
  REQUIRE(may_sample(), "needs to sample its own processes");
  REQUIRE(LIBPROF_HAVE_LIBARCHIVE, "built without libarchive");
  const std::string record = tool_path("record") + " -qN -e page-faults:u -c 1 ";
  shell("umask 0; mkdir made; echo old >made/over; : >made/empty;" + record + "-o made/new true;" +
        record + "-o made/over true; rm made/over.old;" + record + "-o made/empty true;" + record +
        "-o made/switched --switch-output=signal sh -c 'kill -USR2 $PPID;"
        "until ls made/switched.2* 2>&-; do sleep 0.1; done';" +
        tool_path("archive") +
        " -o made/a.tar made/new; cp made/new open.data; chmod 666 open.data;"
        "tar cf open.tar open.data;" +
        tool_path("archive") + " --unpack open.tar");
  const Words modes = lines_of(
      run({"find", "made", ".debug/recordings", "-type", "f", "-printf", "%m\n"}, here).out);
  EXPECT_GE(modes.size(), 7);
  EXPECT_THAT(modes, testing::Each("600"));
}

}  // namespace
}  // namespace libprof::test
