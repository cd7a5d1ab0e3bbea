#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include <libprof/recording.hpp>
#include <libprof/recording_writer.hpp>

#include "libprof/tracepoint/tracing_data.hpp"
#include "test/support/process.hpp"

namespace libprof::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view demo_fields = R"(name: demo
ID: 7
format:
	field:unsigned short common_type;	offset:0;	size:2;	signed:0;
	field:int common_pid;	offset:4;	size:4;	signed:1;

	field:int level;	offset:8;	size:4;	signed:1;
	field:unsigned int flags;	offset:12;	size:4;	signed:0;
	field:void * place;	offset:16;	size:8;	signed:0;
	field:char comm[8];	offset:24;	size:8;	signed:0;
	field:s16 scores[2];	offset:32;	size:4;	signed:1;
	field:__u8 host[4];	offset:36;	size:4;	signed:0;
	field:__data_loc char[] path;	offset:40;	size:4;	signed:0;
	field:__rel_loc u32[] ids;	offset:44;	size:4;	signed:0;

print fmt: )";

struct DemoPayload {
  uint32_t type = 7;
  int32_t pid = 100;
  int32_t level = -5;
  uint32_t flags = 0x13;
  uint64_t place = 0xffff0010;
  char comm[8] = "a\nb";
  int16_t scores[2] = {-2, 300};
  uint8_t host[4] = {10, 0, 0, 1};
  uint32_t path_place = 8 << 16 | 48;
  uint32_t ids_place = 8 << 16 | 8;
  char path[8] = "/etc";
  uint32_t ids[2] = {1, 0x80000000};
};
constexpr DemoPayload demo_payload;
const Bytes demo_bytes = std::as_bytes(std::span{&demo_payload, 1});

Tracepoint demo(std::string_view print = R"("")") {
  return Tracepoint::parse("test", std::string{demo_fields} + std::string{print});
}

TEST(Payload, GivesEachKindOfFieldWithItsType) {
  const Tracepoint tracepoint = demo();
  const auto value = [&](std::string_view name) {
    return tracepoint.find_field(name)->read(demo_bytes).value();
  };
  EXPECT_EQ(tracepoint.name(), "demo");
  EXPECT_EQ(tracepoint.id(), 7);
  EXPECT_EQ(value("level").integer(), -5);
  EXPECT_EQ(value("comm").string(), "a\nb");
  EXPECT_EQ(value("path").kind(), PayloadValue::Kind::string);
  EXPECT_EQ(value("path").string(), "/etc");
  EXPECT_THAT((std::vector{value("scores")[0], value("scores")[1], value("scores")[2]}),
              ElementsAre(-2, 300, 0));
  EXPECT_EQ(value("ids").size(), 2);
  EXPECT_EQ(value("ids")[1], 0x80000000);
  EXPECT_EQ(tracepoint.find_field("scores")->type, "s16[2]");
  EXPECT_EQ(tracepoint.find_field("absent"), nullptr);
  EXPECT_FALSE(tracepoint.find_field("path")->read(demo_bytes.first(50)));
}

TEST(Payload, ReadsAFormatThatWasSavedWithCrlf) {
  std::string text;
  for (const char c : demo(R"("%d", REC->level)").format() + "\n")
    text += c == '\n' ? "\r\n" : std::string{c};
  EXPECT_EQ(Tracepoint::parse("test", text).to_string(demo_bytes), "-5");
  EXPECT_THAT(error_of([] { Tracepoint::parse("test", "name: x\n"); }), HasSubstr("'ID:'"));
}

TEST(Payload, IsPrintedAsCPrintsIt) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("%d|%5d|%-5d|%05d|%u|%hhx", REC->level, REC->level, REC->level, REC->level, REC->level, REC->level)",
       "-5|   -5|-5   |-0005|4294967291|fb"},
      {R"("%#x %#o %08lX %c%% %*d", REC->flags, REC->flags, REC->place, 'a' + 1, 4, 2)",
       "0x13 023 FFFF0010 b%    2"},
      {R"("%s %.2s %6s", REC->comm, __get_str(path), __get_str(path))", "a\\nb /e   /etc"},
      {R"("%s", REC->level < 0 ? "neg" "ative" : "other")", "negative"},
      {R"("%d %d %d", 1 + 2 * 3 << 1, REC->level / 2, (u8)REC->level >> 4 | 0)", "14 -2 15"},
      {R"("%d %d", REC->flags / 0, REC->scores[1] + REC->scores[99])", "0 300"},
      {R"("%s", __print_flags(REC->flags, "|", {1, "A"}, {(1 << 1), "B"}, {4, "C"}, {}))",
       "A|B|0x10"},
      {R"("%s %s", __print_symbolic(REC->level, {NAME, "?"}, {-5, "EIO"}), __print_symbolic(REC->flags, {1, "x"}))",
       "EIO 0x13"},
      {R"("%pI4 %p %pS %ps", REC->host, (void *)REC->place, REC->place, REC->place)",
       "10.0.0.1 0xffff0010 work+0x10 work"},
      {R"("%s %s", __print_hex(REC->host, 1000), __print_array(__get_rel_dynamic_array(ids), 2, sizeof(u32)))",
       "0a 00 00 01 {0x1,0x80000000}"},
      {R"("%d", kernel_function(REC->level))",
       "level=-5 flags=19 place=0xffff0010 comm=a\\nb scores={-2,300} host={10,0,0,1} path=/etc "
       "ids={1,2147483648}"}};
  for (const auto& [print, expected] : cases)
    EXPECT_EQ(demo(print).to_string(demo_bytes, [](uint64_t) { return "work+0x10"; }), expected)
        << print;
}

TEST(Payload, DeepFormatsFallBackToTheFields) {
  std::string chain = "REC->level";
  for (int term = 0; term < 10'000; term++) chain += "+REC->level";
  for (const std::string& argument :
       {std::string(100'000, '('), std::string(100'000, '-') + "1", chain})
    EXPECT_THAT(demo(R"("%d", )" + argument).to_string(demo_bytes), HasSubstr("level=-5"));
}

TEST(Payload, DamagedFormatsAndPayloadsPrintOneSafeLine) {
  const Tracepoint whole = demo(
      R"("%*s %.*s %*pbl %pISpc %s %d", REC->level, REC->comm, REC->flags, __get_str(path), REC->flags, )"
      R"(REC->host, REC->comm, __print_array(REC->host, REC->flags, REC->level), REC->scores[REC->level] % REC->level)");
  const std::vector<std::byte> data = encode_tracing_data({&whole, 1});
  std::mt19937 random{1};
  int printed = 0;
  for (int round = 0; round < 1500; round++) {
    std::vector<std::byte> damaged = data;
    std::vector<std::byte> payload{demo_bytes.begin(), demo_bytes.end() - random() % 20};
    for (int change = 0; change < 2; change++) {
      damaged[random() % damaged.size()] =
          round % 2 ? std::byte(random()) : data[random() % data.size()];
      payload[random() % payload.size()] = std::byte(random());
    }
    for (const auto& [id, tracepoint] : decode_tracing_data(damaged, {7})) {
      const std::string text = tracepoint.to_string(payload);
      ASSERT_TRUE(std::none_of(text.begin(), text.end(), [](unsigned char c) { return c < ' '; }))
          << text;
      printed++;
    }
  }
  EXPECT_GT(printed, 300);
}

TEST(Payload, AFileHasItsFormatsBeforeItIsFinished) {
  const ScratchFolder folder;
  RecordedEvent event{.name = "test:demo", .ids = {1}, .tracepoint = demo()};
  event.attr->type = PERF_TYPE_TRACEPOINT;
  event.attr->config = 7;
  RecordingWriter writer{folder / "perf.data", {event}};
  for (const bool finished : {false, true}) {
    if (finished) writer.finish();
    const Recording recording{folder / "perf.data"};
    EXPECT_EQ(recording.recovered(), !finished);
    EXPECT_EQ(recording.events()[0].tracepoint.value().format(), demo().format());
  }
}

TEST(Payload, ComesFromAnotherMachinesRecording) {
  const std::string path = public_data("perf-data/linuxtracepoints/perf.data");
  REQUIRE(!path.empty(), "needs the public recordings");
  Recording recording{path};
  const auto first = std::find_if(recording.begin(), recording.end(), [](const Record& record) {
    return record.sample() && record.sample()->field("next_pid");
  });
  EXPECT_EQ(first->sample()->field("next_pid")->integer(), 17);
  EXPECT_EQ(first->sample()->field("next_comm")->string(), "migration/0");

  const Outcome script = run_tool("script", {"-i", path});
  EXPECT_THAT(script.out,
              HasSubstr("sched:sched_switch: prev_comm=perf prev_pid=2384 prev_prio=120 "
                        "prev_state=D ==> next_comm=migration/0 next_pid=17 next_prio=0\n"));
  EXPECT_EQ(script.err, "");
  EXPECT_THAT(
      run_tool("script", {"-i", path, "--json"}).out,
      HasSubstr(R"("trace":{"prev_comm":"perf","prev_pid":2384,"prev_prio":120,"prev_state":2,)"));
  REQUIRE(!current_perf().empty(), "needs the current perf");
  EXPECT_TRUE(script.out == run({current_perf(), "script", "-i", path}).out);
}

}  // namespace
}  // namespace libprof::test
