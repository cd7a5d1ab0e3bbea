#include <map>
#include <random>

#include <libprof/text.hpp>

#include "libprof/base/compression.hpp"
#include "libprof/base/text.hpp"
#include "libprof/config.hpp"
#include "test/export/profiles.hpp"
#include "test/profile/rows.hpp"

namespace libprof::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

std::string refolded(std::string_view contents) {
  return Profile::parse(contents, "in").to_string(ProfileFormat::folded);
}

std::string refusal(std::string_view contents, const std::string& name = "in") {
  return error_of([&] { Profile::parse(contents, name); });
}

TEST(FoldedInput, IsTheSameHoweverItWasSaved) {
  const std::string clean = "main;f(int, long) 12\nmain;g 3\n";
  for (const std::string& saved :
       Words{clean, "main;f(int, long) 12\r\nmain;g 3\r\n", "main;f(int, long) 12\rmain;g 3",
             "\xef\xbb\xbfmain;g 3\n\xef\xbb\xbfmain;f(int, long) 12",
             "# made by hand\n\n" + clean + "\n \n",
             "  main ; f(int, long)\t12 \nmain;;g;   1\nmain;g 2.0\nmain;h 0\n",
             "main;f(int, long) 1.2e1\nmain;g_[k] 3\n"})
    EXPECT_EQ(refolded(saved), clean) << printable(saved);
}

TEST(FoldedInput, KeepsFractionsAndKinds) {
  const Profile profile = Profile::parse("run_[j];step_[i] 0.25\nread_[k] 1.5\n 1\n", "in");
  EXPECT_EQ(profile.events()[0].unit, "millionths");
  const ProfileTable table = profile.table({{"sym"}});
  EXPECT_THAT(rows_of(table), ElementsAre("read 1500000/1500000", "[unknown] 1000000/1000000",
                                          "run 250000/250000"));
  EXPECT_TRUE(table.rows()[0].keys[0].in_kernel);
}

TEST(FoldedInput, NamesWhatIsWrong) {
  EXPECT_THAT(refusal("a;b 1\n\na;c\n"), HasSubstr("in has no count at the end of line 3, 'a;c'"));
  for (const char* count : {"-1", "1,000", "1e30", "nan"})
    EXPECT_THAT(refusal(std::string{"a 1\nb "} + count), HasSubstr("line 2")) << count;
  EXPECT_THAT(refusal("a;b 1 2\na;c 3 4\n"), HasSubstr("two counts"));
  EXPECT_THAT(refusal({"\xff\xfe"
                       "a\0 \0"
                       "1\0",
                       8}),
              HasSubstr("UTF-16"));
  EXPECT_THAT(refusal("int main() {}\n"), HasSubstr("not a recording, a pprof file or folded"));
  EXPECT_THAT(refusal(join(Words(65'537, "f"), ";") + " 1"), HasSubstr("limit of 65536 frames"));
  EXPECT_THAT(error_of([] { Profile::parse("a 1", "in", {.keys = {"CPU"}}); }),
              HasSubstr("has no key 'cpu'"));
}

class PprofInput : public testing::Test {
 protected:
  void SetUp() override { REQUIRE(LIBPROF_HAVE_PPROF, "built without the feature pprof"); }
};

/// Every sum with all that pprof holds of it, as text.
std::map<std::string, std::pair<uint64_t, uint64_t>> described(const Profile& profile) {
  std::map<std::string, std::pair<uint64_t, uint64_t>> sums;
  for (const ProfileSum& sum : profile.sums()) {
    const SampleContext& context = profile.contexts()[sum.context];
    const ProfileEvent& event = profile.events()[context.event];
    std::string text = str_format("{}/{} {} {}", event.name, event.unit, context.comm, context.tid);
    for (const ProfileTag& tag : context.tags)
      str_append(text, " {}={}/{}", tag.key, tag.text, tag.number.value_or(-7));
    for (const ProfileFrame& frame : profile.stack_of(sum))
      str_append(text, "; {} {} {}:{} {:x} {} {}", frame.function, frame.binary, frame.file,
                 frame.line, frame.address, frame.inlined, frame.in_kernel());
    sums[text].first += sum.weight.samples;
    sums[text].second += sum.weight.period;
  }
  return sums;
}

TEST_F(PprofInput, GivesBackRandomProfiles) {
  std::mt19937 random{5};
  for (int round = 0; round < 20; round++) {
    ProfileBuilder builder;
    builder.add_event({.name = "allocated", .unit = "bytes"});
    builder.add_event({.name = "misses"});
    for (int count = 0; count < 60; count++) {
      std::vector<FrameHandle> stack;
      for (size_t depth = 1 + random() % 5; depth--;) {
        const std::string name(1, static_cast<char>('a' + random() % 4));
        const auto line = static_cast<uint32_t>(random() % 3);
        ProfileFrame frame{.function = name, .binary = "/bin/app", .file = "a.c", .line = line};
        if (random() % 3 == 0) {
          frame.inlined = true;
          stack.push_back(builder.frame(frame));
          frame.inlined = false;
        } else if (random() % 3 == 0) {
          frame = {.function = name, .kind = FrameKind::kernel, .binary = "[kernel.kallsyms]"};
        }
        frame.address = 0x1000 + random() % 4;
        if (!frame.in_kernel()) frame.segment_offset = 0x1000;
        stack.push_back(builder.frame(frame));
      }
      const ProfileTag tags[] = {{"size", static_cast<int>(random() % 3) - 1}, {"route", "/a"}};
      builder.add({.stack = stack,
                   .weight = {1 + random() % 3, random() % 1000},
                   .context = {.event = count % 2U,
                               .tags = std::span{tags}.first(random() % 3),
                               .comm = "app",
                               .tid = 7}});
    }
    const Profile profile = builder.snapshot();
    const std::string packed = profile.to_string(ProfileFormat::pprof);
    ASSERT_EQ(described(Profile::parse(packed, "in")), described(profile));
    ASSERT_EQ(described(Profile::parse(inflate_gzip(bytes_of(packed), 1 << 20), "in")),
              described(profile));
    const std::string folded = profile.to_string(ProfileFormat::folded);
    Words again = lines_of(refolded(deflate_gzip(bytes_of(folded))));
    uint64_t total = 0;
    for (const std::string& line : again) total += std::stoull(words_of(line).back());
    EXPECT_EQ(total, profile.events()[0].total.period);
  }
}

TEST_F(PprofInput, NamesWhatIsWrong) {
  const std::string packed = two_phases().to_string(ProfileFormat::pprof);
  const std::string whole = inflate_gzip(bytes_of(packed), 1 << 20);
  EXPECT_THAT(refusal(packed.substr(0, packed.size() / 2)), HasSubstr("data is damaged"));
  EXPECT_THAT(refusal(whole.substr(0, whole.size() - 3)), HasSubstr("ends within a field"));
  EXPECT_THAT(refusal(deflate_gzip(bytes_of(std::string_view{"PERFILE2"}))),
              HasSubstr("unpack it first"));
  EXPECT_THAT(error_of([&] { inflate_gzip(bytes_of(packed), 100); }), HasSubstr("limit of 100"));
  // A sample at location 99, with two values.
  EXPECT_THAT(refusal(whole + "\x12\x06\x08\x63\x10\x01\x10\x01"),
              HasSubstr("a location that it lacks"));
  EXPECT_THAT(refusal(whole + "\x12\x02\x10\x01"), HasSubstr("one value of each type"));
  EXPECT_THAT(refusal(whole + "\x12\x0d\x10\x01\x10" + std::string(9, '\xff') + "\x01"),
              HasSubstr("negative values"));
}

TEST_F(PprofInput, ReadsGosOwnProfiles) {
  REQUIRE(run({"sh", "-c", "command -v go"}).status == 0, "Go is not installed");
  const ScratchFolder folder;
  const RunOptions here{.folder = folder.path()};
  const Outcome made = run({"go", "run", source_path("test/workloads/own_profiles.go")}, here);
  ASSERT_EQ(made.status, 0) << made;

  const Profile heap = Profile::open(folder / "heap");
  Words events;
  for (const ProfileEvent& event : heap.events()) events.push_back(event.name + "/" + event.unit);
  EXPECT_THAT(events, ElementsAre("inuse_space/bytes", "alloc_objects/", "alloc_space/bytes",
                                  "inuse_objects/"));
  EXPECT_THAT(rows_of(heap.table({{"sym", "tag.bytes"}})),
              testing::Contains("main.keep 1048576 7340032/7340032"));

  const Profile cpu = Profile::open(folder / "cpu");
  ASSERT_EQ(cpu.events().size(), 1U);
  const Weight total = cpu.events()[0].total;
  EXPECT_EQ(total.period, total.samples * 10'000'000);
  EXPECT_THAT(
      run_tool("report", words_of("-i cpu -g none --no-children -s tag.route,sym,srcfile"), here)
          .out,
      ContainsRegex("% +/users +\\[.\\] main.spin +own_profiles.go"));
}

TEST(SavedProfiles, AreKnownByTheirContentsInEveryTool) {
  const ScratchFolder folder;
  const RunOptions here{.folder = folder.path()};
  MadeRecording made;
  add_two_phases(made);
  const std::string recording = made.save();
  EXPECT_EQ(Profile::open(recording).events()[0].total.samples, 200U);
  folder.write("old.txt", "main;leaf 1\nmain;walk 3\n");

  EXPECT_THAT(run_tool("report", words_of("-i old.txt --no-children -g none -q -t ,"), here).out,
              testing::StartsWith("75.00%,[.] walk\n25.00%,[.] leaf\n"));
  EXPECT_THAT(run_tool("diff", {"old.txt", recording, "--symfs", made.symbols().symfs}, here).out,
              ContainsRegex("25.00% +\\+45.00% +\\[.\\] leaf"));
  const std::string exporter = build_path("cli/libprof-export") + " -o - --format folded";
  EXPECT_EQ(run({"sh", "-c", "cat old.txt | " + exporter + " -i - old.txt"}, here).out,
            "main;leaf 2\nmain;walk 6\n");
  for (const char* flags : {"--time 1,2", "--stats", "--weight count", "--sort type", "-b"}) {
    const Outcome outcome = run_tool("report", words_of(std::string{"-i old.txt "} + flags), here);
    EXPECT_NE(outcome.status, 0) << flags;
    EXPECT_THAT(outcome.err, HasSubstr("recording")) << flags;
  }
}

TEST(OwnSamplesExample, SumsAFoldersBytes) {
  const ScratchFolder folder;
  folder.write("in/a/b.c", "12345");
  folder.write("in/d.h", "12");
  EXPECT_EQ(run({build_path("examples/own_samples"), folder / "in", folder / "a.folded"}).out,
            "5 .c\n2 .h\n");
  EXPECT_EQ(contents_of(folder / "a.folded"), "a;b.c 5\nd.h 2\n");
}

}  // namespace
}  // namespace libprof::test
