// Names stay right whatever happens to descriptors and to the files behind them.

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <thread>

#include "libprof/base/files.hpp"
#include "libprof/symbols/binary_store.hpp"
#include "libprof/symbols/jit/path_anchor.hpp"
#include "test/symbols/built_program.hpp"

namespace libprof::test {
namespace {

class HeldFiles : public BuiltProgram {
 protected:
  Symbolizer open(const std::string& name = "program") const {
    return Symbolizer::of_file(folder / name, options);
  }
};

TEST_F(HeldFiles, TakeNoDescriptors) {
  build("gcc -O2 -g $SOURCE -o program");
  const size_t before = list_folder("/proc/self/fd").size();
  std::vector<Symbolizer> symbolizers;
  for (int count = 0; count < 20; count++)
    EXPECT_THAT(chain_of(symbolizers.emplace_back(open()).locate(marked)), is_marked_chain());
  EXPECT_EQ(list_folder("/proc/self/fd").size(), before);
}

TEST_F(HeldFiles, AreOpenedAndReadWithoutAFreeDescriptor) {
  build("gcc -O2 -g $SOURCE -o program");
  rlimit usual{};
  getrlimit(RLIMIT_NOFILE, &usual);
  const rlimit low{64, usual.rlim_max};
  setrlimit(RLIMIT_NOFILE, &low);
  std::vector<Descriptor> burst;
  while (burst.emplace_back(dup(STDERR_FILENO))) continue;
  Location location;
  const std::string error = error_of([&] { location = open().locate(marked); });
  burst.clear();
  setrlimit(RLIMIT_NOFILE, &usual);
  EXPECT_THAT(chain_of(location), is_marked_chain()) << error;
}

TEST_F(HeldFiles, OutliveTheirPathsAndTheirOpenersTable) {
  build("gcc -O2 -g $SOURCE -o program; cp program deleted");
  std::vector<Symbolizer> symbolizers;
  std::thread{[&] {
    std::ignore = unshare(CLONE_FILES);
    for (const char* name : {"program", "deleted"}) symbolizers.push_back(open(name));
  }}.join();
  shell("rm program deleted; gcc -O2 -g -Douter=other $SOURCE -o program");
  for (const Symbolizer& symbolizer : symbolizers)
    EXPECT_THAT(chain_of(symbolizer.locate(marked)), is_marked_chain());
}

TEST_F(HeldFiles, GiveNoNamesOnceOverwrittenUnderAnotherPath) {
  build("gcc -O2 -g $SOURCE -o program; gcc -O2 -g -Douter=other $SOURCE -o other");
  for (const char* change : {"cp other moved", "truncate -s 100 moved"}) {
    shell("rm -f moved; cp program copy");
    const Symbolizer symbolizer = open("copy");
    shell(std::string{"mv copy moved; "} + change);
    EXPECT_EQ(reason_of(symbolizer.locate(marked)), UnnamedReason::malformed) << change;
  }
}

TEST(PathAnchor, LeavesANumberThatTheHostHasReused) {
  const ScratchFolder folder;
  const std::string path = folder.write("map", "text");
  std::optional<PathAnchor> anchor{std::in_place};
  anchor->hold(path);
  unlink(path.c_str());
  const std::string link = anchor->path();
  EXPECT_EQ(contents_of(link), "text");
  const Descriptor reused{dup2(STDERR_FILENO, std::stoi(link.substr(link.rfind('/') + 1)))};
  EXPECT_EQ(anchor->path(), "");
  anchor.reset();
  EXPECT_NE(fcntl(reused.get(), F_GETFD), -1);
}

TEST_F(HeldFiles, WithoutABuildIdNeverNameAnEarlierProgramInTheirInode) {
  folder.write("work.c",
               "char pages[1 << 20];\n"
               "void WORK(void) { for (int i = 0; i < 1 << 20; i += 4096) pages[i] = 1; }\n"
               "int main(void) { WORK(); }\n");
  shell("for n in first second; do gcc -Wl,--build-id=none -DWORK=$n work.c -o $n; done");
  const std::string runs =
      " -e page-faults:u -c 1 -- sh -c 'cp first app; ./app; sleep 0.2; cp second app; ./app'";
  // Each run takes a fault for each of its pages.
  const int pages = (1 << 20) / getpagesize();
  const auto is_one_run = testing::AllOf(testing::Ge(pages - 2), testing::Le(pages + 2));
  shell(tool_path("record") + runs);
  EXPECT_THAT(std::stoi(shell(tool_path("script") + " -F ip,sym | grep -c second")), is_one_run);
  shell(tool_path("profile") + " --call-graph fp -o out.folded" + runs);
  EXPECT_THAT(std::stoi(shell("awk '/second [0-9]/ { n += $NF } END { print n + 0 }' out.folded")),
              is_one_run);
}

TEST_F(HeldFiles, NameNoGeneratedCodeFromAMapOlderThanItsProcess) {
  const std::string program = workload("generated_loop.c");
  const auto names = [&](const std::string& flags, const std::string& kind) {
    return shell(str_format("map=$({} {} -e page-faults:u -c 1 {} {}); {} -F ip,sym; rm $map",
                            tool_path("record"), flags, program, kind, tool_path("script")));
  };
  for (const char* flags : {"", "-N"}) {
    EXPECT_THAT(names(flags, "fresh"), testing::HasSubstr("10000000 fresh_handler"));
    EXPECT_THAT(names(flags, "stale"), testing::HasSubstr("10000000 [unknown]"));
  }
}

}  // namespace
}  // namespace libprof::test
