#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>
#include <thread>

#include <libprof/attr.hpp>
#include <libprof/cpu_list.hpp>

#include "libprof/base/caller.hpp"
#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/json.hpp"
#include "libprof/base/text.hpp"
#include "test/support/fixtures.hpp"

namespace libprof::test {
namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Text, SplitsLinesHoweverTheyWereSaved) {
  EXPECT_THAT(split("a\r\n\r\n  b c \nd", '\n'), ElementsAre("a", "b c", "d"));
}

TEST(Text, ParsesWholeIntegersOnly) {
  EXPECT_EQ(parse_integer<int>("0x1F"), 31);
  EXPECT_EQ(parse_integer<int>("1f", 16), 31);
  EXPECT_EQ(parse_integer<int>("12x"), std::nullopt);
  EXPECT_EQ(parse_integer<uint8_t>("256"), std::nullopt);
  EXPECT_EQ(parse_integer<int>(""), std::nullopt);
}

TEST(Text, KeepsUntrustedNamesText) {
  EXPECT_EQ(printable("a\nb\x1b[0m \xc3\xa9 \xc3"), "a\\nb\\x1b[0m \xc3\xa9 \\xc3");
  EXPECT_EQ(printable("\xc2\x9b"), "\\xc2\\x9b");
  std::string json;
  append_json_string(json, "\"\\\n\xed\xa0\x80");
  EXPECT_EQ(json, R"("\"\\\u000a\ufffd\ufffd\ufffd")");
}

TEST(Text, SuggestsNearNames) {
  const std::vector<std::string> names = {"cycles", "task-clock", "cpu-clock"};
  EXPECT_THAT(near_matches("Cylces", names), ElementsAre("cycles"));
  EXPECT_THAT(near_matches("branches", names), ElementsAre());
}

TEST(Cursor, StopsAtItsEnd) {
  Cursor cursor{bytes_of("\x01\x02\x03")};
  EXPECT_EQ(cursor.u16(), 0x0201);
  EXPECT_EQ(cursor.u16(), 0);
  EXPECT_FALSE(cursor.ok());
  Cursor overflowing{bytes_of("12345678")};
  EXPECT_TRUE(overflowing.take(uint64_t{1} << 61, 8).empty());
  EXPECT_FALSE(overflowing.ok());
}

TEST(Cursor, ReadsTheVariableLengthExamplesOfTheDwarfStandard) {
  Cursor cursor{bytes_of("\xb9\x64\xff\x7e\x80\x7fname\0cut"sv)};
  EXPECT_EQ(cursor.uleb128(), 12857U);
  EXPECT_EQ(cursor.sleb128(), -129);
  EXPECT_EQ(cursor.sleb128(), -128);
  EXPECT_EQ(cursor.c_string(), "name");
  EXPECT_TRUE(cursor.ok());
  EXPECT_EQ(cursor.c_string(), "");
  EXPECT_FALSE(cursor.ok());
}

TEST(CpuList, ReadsWhatItPrints) {
  EXPECT_EQ(CpuList::parse(" 8, 0-3,2\n").to_string(), "0-3,8");
  std::mt19937 random{1};
  for (int round = 0; round < 200; round++) {
    std::vector<int> cpus(random() % 20);
    for (int& cpu : cpus) cpu = static_cast<int>(random() % 32);
    EXPECT_EQ(CpuList::parse(CpuList{cpus}.to_string()), CpuList{cpus});
  }
}

TEST(CpuList, NamesWhatIsMalformed) {
  for (const char* text : {"3-1", "a", "-1", "0-70000", "1-"})
    EXPECT_THAT(error_of([&] { CpuList::parse(text); }), HasSubstr(text));
}

TEST(Attr, GrowsOnlyForFieldsThatAreSet) {
  Attr attr;
  attr.set_config(2, 7);
  attr.set_config(4, 0);
  EXPECT_EQ(attr->config2, 7U);
  EXPECT_EQ(attr->size, 128U);
  attr.set_config(3, 1);
  EXPECT_EQ(attr->size, 136U);
  attr.set_flag(Attr::Flag::build_id);
  EXPECT_TRUE(attr->build_id);
}

TEST(Files, NeverOpenAFifoOrADevice) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "fifo").c_str(), 0600), 0);
  EXPECT_EQ(read_file(folder / "fifo"), std::nullopt);
  EXPECT_EQ(read_file("/dev/zero"), std::nullopt);
}

TEST(Files, RefuseWhatIsPastTheLimit) {
  const ScratchFolder folder;
  const std::string path = folder.write("file", std::string(5000, 'x'));
  EXPECT_EQ(read_file(path, 5000)->size(), 5000U);
  EXPECT_THAT(error_of([&] { read_file(path, 4999); }), HasSubstr("limit of 4999"));
}

TEST(Files, WaitForRoomInAPipeThatDoesNotBlock) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  const Descriptor out{ends[0]};
  Descriptor in{ends[1]};
  fcntl(in.get(), F_SETFL, O_NONBLOCK);
  size_t taken = 0;
  std::thread reader{[&] {
    char piece[512];
    for (ssize_t size = 0; (size = read(out.get(), piece, sizeof piece)) > 0;) taken += size;
  }};
  const std::string text(size_t{4} << 20, 'x');
  EXPECT_NO_THROW(write_all(in.get(), bytes_of(text), "the pipe"));
  in = {};
  reader.join();
  EXPECT_EQ(taken, text.size());
}

TEST(Caller, KnowsEachThreadsId) {
  EXPECT_EQ(calling_thread_id(), gettid());
  std::thread{[] { EXPECT_EQ(calling_thread_id(), gettid()); }}.join();
}

TEST(Error, NamesTheThingTheCauseAndTheWayOut) {
  EXPECT_EQ(error_of([] { fail_errno(ENOENT, "cannot open {}", "x"); }),
            "cannot open x: No such file or directory; check the path");
}

}  // namespace
}  // namespace libprof::test
