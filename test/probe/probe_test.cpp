// Temporary probes on programs whose calls and arguments are known.

#include <fcntl.h>
#include <sys/wait.h>

#include <filesystem>
#include <sstream>

#include "test/probe/probed.hpp"
#include "test/support/guest.hpp"

namespace libprof::test {
namespace {

class EachBuild : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    REQUIRE_UPROBES();
    REQUIRE(!find_program(words_of(GetParam())[0]).empty(), "needs that compiler");
    program = probed(GetParam());
    in = "uprobe:" + program + ":";
  }

  std::string program;
  std::string in;
};

INSTANTIATE_TEST_SUITE_P(Probes, EachBuild,
                         testing::Values("cc -O2 -g", "cc -O0 -g -no-pie",
                                         "clang -O2 -g -fno-unroll-loops", "clang -O0 -gdwarf-4"));

TEST_P(EachBuild, CountsEveryCallAcrossThreadsAndForks) {
  EXPECT_THAT(counts_of(in + "counted,uretprobe:" + program + ":counted," + in +
                            probed_point("// in the loop"),
                        {program, "calls"}),
              ElementsAre(known_calls, known_calls, known_calls));
  EXPECT_THAT(probes_in(program), IsEmpty());
}

TEST_P(EachBuild, AChildThatEndsTakesNoProbeFromItsSiblings) {
  int major = 0;
  int minor = 0;
  char dot = 0;
  std::istringstream{contents_of("/proc/sys/kernel/osrelease")} >> major >> dot >> minor;
  REQUIRE(major * 100 + minor >= 612, "before Linux 6.12 only a command's own children are safe");
  EXPECT_THAT(counts_of(in + probed_point("// in the loop"),
                        {"sh", "-c", "for _ in $(seq 20); do $0 calls; done", program}),
              ElementsAre(20 * known_calls));
}

TEST_P(EachBuild, FetchesTheValuesThatWerePassed) {
  const std::string events =
      in + "describe number text:string big small:u sixth seventh total," + in +
      "describe item->id item->name:string item->tag:string item->low item->high "
      "score=item->scores[1] other=item->next->name:string letter=text[1]:u8," +
      in + probed_point("// after a blank line") + " tripled," + "uretprobe:" + program +
      ":describe $retval," + in + "forgets $params," + "usdt:" + program +
      ":demo:tick arg1 text=arg2:string arg3:s";
  EXPECT_THAT(
      hits_of(events, {program, "values"}),
      testing::UnorderedElementsAre(
          R"(number=-5 text_string="hello" big=0x10000000000 small=120 sixth=6 seventh=-7 total=40)",
          R"(id=-7 name="hello" tag="tag" low=5 high=300 score=-20 other="second" letter=101)",
          "tripled=-15", "arg1=-16", "gone=1 kept=2", R"(arg1=-1 text="hello" arg3=99)"));
}

TEST_P(EachBuild, HitsEveryInlinedCopy) {
  EXPECT_THAT(counts_of(in + "folded," + in + "folded:1," + in + probed_point("// in folded") +
                            "," + in + "folded;total+=*",
                        {program, "values"}),
              ElementsAre(2, 2, 2, 2));
}

TEST(Probes, CountEachRunOfALineThatClangHasUnrolled) {
  REQUIRE_UPROBES();
  REQUIRE(!find_program("clang").empty(), "needs clang");
  const Words source = lines_of(contents_of(source_path("test/workloads/unrolled.c")));
  for (const char* compiler : {"clang -O2 -g", "clang -O0 -g"}) {
    const std::string program = workload("unrolled.c", compiler);
    std::string events;
    std::vector<double> expected;
    for (size_t index = 0; index < source.size(); index++) {
      const std::string point = "unrolled.c:" + std::to_string(index + 1);
      if (const size_t at = source[index].find("// runs "); at != std::string::npos) {
        events += (events.empty() ? "uprobe:" : ",uprobe:") + program + ":" + point;
        expected.push_back(std::stod(source[index].substr(at + 8)));
      } else if (source[index].ends_with("// vectorised") && compiler[8] == '2') {
        EXPECT_THAT(ProbeFinder::of_file(program).find(point).at(0).warnings,
                    ElementsAre(HasSubstr("merged its runs")));
      }
    }
    EXPECT_EQ(counts_of(events, {program}), expected) << compiler;
    EXPECT_THAT(ProbeFinder::of_file(program).find("one_line:2").at(0).warnings, IsEmpty());
  }
}

TEST(Probes, KeepTheSignsOfBitfieldsAndOfPartsOfRegisters) {
  REQUIRE_UPROBES();
  const std::string program = workload("unrolled.c");
  const std::string event =
      "uprobe:" + program + ":move step.x step.y mode->bias mode->kind raw=mode->bias:u mode->up";
  EXPECT_THAT(hits_of(event, {program}), ElementsAre("x=-3 y=-7 bias=-2 kind=7 raw=30 up=15"));
  const ScratchFolder folder;
  run_tool("record", {"-e", event, program}, {.folder = folder.path()});
  EXPECT_THAT(run_tool("script", {"--json"}, {.folder = folder.path()}).out,
              HasSubstr(R"("x":-3,"y":-7,"bias":-2,"kind":7,"raw":30,"up":15})"));
}

TEST(Probes, FetchArgumentsOfInlinedCopies) {
  REQUIRE_UPROBES();
  EXPECT_THAT(hits_of("uprobe:" + probed() + ":folded step", {probed(), "values"}),
              ElementsAre("step=1", "step=2"));
}

TEST(Probes, WarnOfASemaphoreThatTheKernelCannotFind) {
  REQUIRE_UPROBES();
  REQUIRE(!find_program("ld.lld").empty(), "needs lld");
  for (const std::string flags :
       {"", " -fuse-ld=lld", " -fuse-ld=lld -Wl,-z,separate-loadable-segments"}) {
    const std::string program = probed("cc -O2 -g" + flags);
    const bool warns = !ProbeFinder::of_file(program).find("%tick").at(0).warnings.empty();
    EXPECT_EQ(warns, flags.ends_with("lld")) << flags;
    const Words hits =
        hits_of("uprobe:" + program + ":describe total,usdt:" + program + ":tick arg3",
                {program, "values"});
    EXPECT_THAT(hits, Contains("total=40"));
    EXPECT_TRUE(warns || hits.back() == "arg3=99") << flags;
  }
}

TEST(Probes, TellCppOverloadsApart) {
  REQUIRE_UPROBES();
  std::string events;
  for (const char* name : {"Cart::add", "Cart::add(int)", "Cart::add(char const *,int)", "weigh",
                           "weigh<char*>", "hidden", "a_name*", "Cart::operator<"})
    events += (events.empty() ? "uprobe:" : ",uprobe:") + overloads() + ":shop::" + name;
  EXPECT_THAT(counts_of(events, {overloads()}), ElementsAre(3, 1, 2, 11, 6, 2, 1, 1, 4));

  const std::string in = "uprobe:" + overloads() + ":shop::";
  EXPECT_THAT(
      hits_of(in + "Cart::add count this->id," + in + "label text.data:string text.size price",
              {overloads()}),
      ElementsAre("count=1 id=11", "count=1 id=11", "count=1 id=11",
                  R"(data="pears" size=5 price=30)"));
}

TEST(Probes, WorkInAStrippedLibraryWithADebugFile) {
  REQUIRE_UPROBES();
  const ScratchFolder folder;
  const std::string library = folder / "lib probed.so";
  std::filesystem::copy(probed("cc -O2 -g -shared -fPIC"), library);
  const Outcome built = run({"sh", "-ec",
                             "objcopy --only-keep-debug \"$0\" lib.debug;"
                             "objcopy --strip-all --add-gnu-debuglink=lib.debug \"$0\";"
                             "cc \"$0\" -o app",
                             library},
                            {.folder = folder.path()});
  ASSERT_EQ(built.status, 0) << built;
  EXPECT_THAT(hits_of("uprobe:" + library + ":forgets kept,uprobe:" + library + ":folded",
                      {folder / "app", "values"}),
              ElementsAre("", "kept=2", ""));
}

TEST(Probes, TakeOffsetsAndRegistersWithoutDebugInformation) {
  REQUIRE_UPROBES();
  const std::string program = probed("cc -O1");
  EXPECT_THAT(hits_of("uprobe:" + program + ":describe+0 n=$arg1:s32 $arg2:string $arg7:s",
                      {program, "values"}),
              ElementsAre(R"(n=-5 arg2_string="hello" arg7=-7)"));
  // The same instruction, by its line and by its offset.
  const Probe line =
      ProbeFinder::of_file(probed()).find(probed_point("// after a blank line")).at(0);
  EXPECT_THAT(hits_of("uprobe:" + probed() + ":" + line.places.at(0).description + " tripled",
                      {probed(), "values"}),
              ElementsAre("tripled=-15"));
}

TEST(Probes, LastAsLongAsTheirEventsAndNoLonger) {
  REQUIRE_UPROBES();
  const ParseOptions options{.resolvers = probe_resolvers()};
  const std::string event = "uprobe:" + probed() + ":counted";
  {
    const EventList events =
        parse_events("{" + event + ",uprobe:" + probed() + ":mine=naps}:u", options);
    EXPECT_EQ(events[0].name(), event);
    EXPECT_EQ(events[1].name(), "mine");
    if (fork() == 0) {
      const_cast<EventList&>(events) = {};
      _exit(0);
    }
    wait(nullptr);
    const ProbeRegistry sweeps;
    EXPECT_EQ(probes_in(probed()).size(), 2);
  }
  EXPECT_THAT(error_of([&] { parse_events(event + ",no-such-event", options); }),
              HasSubstr("unknown"));
  EXPECT_THAT(error_of([&] { parse_events(event + " %nonsense", options); }),
              HasSubstr("the kernel refuses"));
  EXPECT_THAT(error_of([&] { Counters{event}; }), HasSubstr("probe_resolvers()"));
  EXPECT_THAT(probes_in(probed()), IsEmpty());
  EXPECT_THAT(run({build_path("examples/count_calls")}).out,
              testing::ContainsRegex("123 +uprobe:"));
}

TEST(Probes, SayThatTheKernelHasNoKprobes) {
  REQUIRE_UPROBES();
  REQUIRE(!may_write_tracefs("kprobe_events"), "this kernel has kprobes");
  EXPECT_THAT(run_tool("stat", {"-e", "kprobe:vfs_read", "true"}).err,
              HasSubstr("this kernel has no kprobes"));
}

TEST(GuestKprobes, FetchArgumentsFromBtf) {
  REQUIRE_GUEST();
  Sampler sampler{
      "kprobe:vfs_write count file->f_path.dentry->d_name.name:string first=buf[0]:u8@user,"
      "kretprobe:vfs_write $retval",
      Target::this_thread(),
      {.resolvers = probe_resolvers()}};
  const Descriptor null{open("/dev/null", O_WRONLY | O_CLOEXEC)};
  ASSERT_EQ(write(null.get(), "hello", 5), 5);
  std::vector<OwnedRecord> hits;
  sampler.flush([&](const Record& record) {
    if (record.sample()) hits.emplace_back(record);
  });
  ASSERT_EQ(hits.size(), 2);
  EXPECT_EQ(hits[0]->sample()->field("count").value().integer(), 5);
  EXPECT_EQ(hits[0]->sample()->field("name").value().string(), "null");
  EXPECT_EQ(hits[0]->sample()->field("first").value().integer(), 'h');
  EXPECT_EQ(hits[1]->sample()->field("arg1").value().integer(), 5);
}

TEST(GuestKprobes, WorkInEveryTool) {
  REQUIRE_GUEST();
  const Words command = {"--",    "dd",       "if=/dev/zero", "of=/dev/null",
                         "bs=77", "count=25", "status=none"};
  const auto with_command = [&](Words words) {
    words.insert(words.end(), command.begin(), command.end());
    return words;
  };
  EXPECT_EQ(run_tool("probe", {"vfs_write count"}).out,
            "Added new event:\n  probe:vfs_write      (on vfs_write with count)\n");
  EXPECT_THAT(run_tool("probe", {"-l"}).out, HasSubstr("(on vfs_write with count)"));
  EXPECT_THAT(
      run_tool("stat", with_command({"-x,", "-e", "probe:vfs_write", "--filter", "count == 77"}))
          .err,
      testing::StartsWith("25,"));
  EXPECT_EQ(run_tool("probe", {"-d", "vfs_write"}).out, "Removed event: probe:vfs_write\n");
  EXPECT_THAT(run_tool("latency", with_command({"vfs_write"})).out,
              testing::StartsWith("vfs_write: 25 calls\n"));
  const Outcome in_module = run_tool("probe", {"-m", "9p", "-v", "v9fs_file_open inode->i_ino"});
  EXPECT_THAT(in_module.out, HasSubstr("9p:v9fs_file_open+0 i_ino=")) << in_module;
  run_tool("probe", {"-d", "*"});
  EXPECT_EQ(read_file(Tracefs{}.root() + "/kprobe_events"), "");
}

}  // namespace
}  // namespace libprof::test
