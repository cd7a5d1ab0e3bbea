// The build-id cache, through its tool and beside perf's.

#include "libprof/build_id_cache/cache_files.hpp"
#include "test/symbols/built_program.hpp"

namespace libprof::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class CacheTool : public BuiltProgram {
 protected:
  void SetUp() override {
    build("gcc -g $SOURCE -o program");
    id = *read_build_id(folder / "program");
  }

  Outcome tool(const Words& arguments) { return run_tool("buildid-cache", arguments, here); }
  Words listed() { return lines_of(tool({"--list"}).out); }
  std::string line(const std::string& name) { return id + " " + folder / name; }

  const RunOptions here{.folder = folder.path(), .environment = {"HOME=" + folder.path()}};
  const BuildIdCache cache{folder / ".debug"};
  std::string id;
};

TEST_F(CacheTool, AddsListsAndRemoves) {
  EXPECT_THAT(listed(), ElementsAre());
  shell("objcopy --only-keep-debug program program.debug; cp program whole; strip program");
  EXPECT_EQ(tool({"--add", "program, program.debug"}).status, 0);
  EXPECT_THAT(listed(), ElementsAre(line("program")));
  const std::string entry = cache.find(id)->folder;
  EXPECT_EQ(contents_of(entry + "/debug"), contents_of(folder / "program.debug"));

  tool({"-a", "whole", "-a", "program"});
  EXPECT_EQ(contents_of(entry + "/elf"), contents_of(folder / "whole"));
  tool({"--update", "program"});
  EXPECT_EQ(contents_of(entry + "/elf"), contents_of(folder / "program"));

  for (const std::string& name : Words{"whole", id}) {
    tool({"-a", "program"});
    EXPECT_EQ(tool({"--remove", name, "-v"}).out, "removed " + line("program") + "\n");
    EXPECT_EQ(shell("find .debug"), ".debug\n");
  }
}

TEST_F(CacheTool, PurgesEveryVersionOfAPath) {
  tool({"-a", "program"});
  shell("gcc -O1 $SOURCE -o program");
  tool({"-a", "program," + workload("shares.c")});
  shell("rm program");
  EXPECT_EQ(listed().size(), 3);
  EXPECT_EQ(tool({"--purge", "program"}).err, "");
  EXPECT_THAT(listed(), ElementsAre(HasSubstr("/shares")));
  EXPECT_THAT(tool({"--purge", "program"}).err, HasSubstr("was not in the cache"));
  tool({"--purge-all"});
  EXPECT_THAT(listed(), ElementsAre());
}

TEST_F(CacheTool, SaysWhenItIsLargeAndPrunesOnlyWhatIsUnused) {
  build("gcc -O2 $SOURCE -o program; gcc -O1 $SOURCE -o old");
  const BuildIdCache kept{folder / "cache"};
  const std::string old = kept.add(folder / "old").folder;
  shell(str_format("truncate -s 5G {0}/elf; touch -d '40 days ago' {0}/elf {0}", old));
  const auto record = [&] {
    return run_tool("record", {"--buildid-dir", kept.folder(), "-e", "page-faults:u", "-c", "1",
                               folder / "program"})
        .err;
  };
  EXPECT_THAT(record(), testing::ContainsRegex("holds 5.0 GiB; .*--prune 30"));
  EXPECT_THAT(record(), testing::Not(testing::HasSubstr("GiB")));
  EXPECT_TRUE(exists(old + "/elf"));

  EXPECT_THAT(kept.prune(std::chrono::days{41}), testing::IsEmpty());
  EXPECT_THAT(run_tool("buildid-cache", {"--buildid-dir", kept.folder(), "--prune", "30"}).out,
              testing::StartsWith("removed 5120.0 MiB in 1 binary; kept "));
  EXPECT_FALSE(exists(old));
  EXPECT_TRUE(kept.find(*read_build_id(folder / "program")));
}

TEST_F(CacheTool, SaysWhatItCannotAddAndGoesOn) {
  shell("gcc -Wl,--build-id=none $SOURCE -o plain");
  const Outcome outcome = tool({"-a", "absent,plain,program"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(lines_of(outcome.err), ElementsAre(HasSubstr("absent"), HasSubstr("-Wl,--build-id")));
  EXPECT_THAT(listed(), ElementsAre(line("program")));
  EXPECT_THAT(tool({"--kcore", "x"}).err, HasSubstr("--kcore"));
  EXPECT_EQ(tool({}).status, 129);
}

TEST_F(CacheTool, SharesItsFolderWithPerf) {
  REQUIRE(!all_perfs().empty(), "needs perf");
  for (const std::string& perf : all_perfs()) {
    tool({"-a", "program"});
    EXPECT_THAT(lines_of(run({perf, "buildid-cache", "-l"}, here).out),
                ElementsAre(line("program")));
    run({perf, "buildid-cache", "-r", folder / "program"}, here);
    EXPECT_THAT(listed(), ElementsAre());
    run({perf, "buildid-cache", "-a", folder / "program"}, here);
    EXPECT_THAT(listed(), ElementsAre(line("program")));
    tool({"-P"});
    EXPECT_EQ(run({perf, "buildid-cache", "-l"}, here).out, "");
  }
}

TEST_F(CacheTool, KeepsAnyNameInsideItsFolder) {
  const Words names{"../../up", "/a/../../../up", ".build-id/ab", "", "/" + std::string(5000, 'x')};
  for (size_t index = 0; index < names.size(); index++)
    CacheWriter{cache}.put(from_hex(str_format("abcd{:04}", index)), names[index], "map", Bytes{});
  EXPECT_EQ(cache.list().size(), names.size());
  shell(
      "mkdir -p outside/abcdef; touch outside/abcdef/elf;"
      "ln -s $PWD/outside/abcdef .debug/.build-id/ab/cdef");
  EXPECT_EQ(cache.purge_all().size(), names.size());
  EXPECT_TRUE(exists(folder / "outside/abcdef/elf"));
}

}  // namespace
}  // namespace libprof::test
