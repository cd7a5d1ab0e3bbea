// The running kernel's tracepoints, and perf as the judge of how they are printed.

#include <fcntl.h>
#include <gmock/gmock.h>

#include <cstring>

#include <libprof/counters.hpp>
#include <libprof/recording.hpp>
#include <libprof/recording_writer.hpp>
#include <libprof/sampler.hpp>

#include "libprof/record/encode.hpp"
#include "test/support/tracing.hpp"

namespace libprof::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

/// 5 writes of 3 bytes, and 2 of 7.
const Words writing_command = {"sh", "-c",
                               "for w in ab ab abcdef ab ab abcdef ab; do echo $w; done"};

Words followed_by(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

TEST(Tracepoints, SamplesHaveTheirFieldsAlsoForABareAttr) {
  REQUIRE_TRACEPOINTS();
  const Event named = parse_events("syscalls:sys_enter_lseek")[0];
  for (const Event& event : {named, Event{named.encodings()[0].attr}}) {
    Sampler sampler{event.filtered("fd == 777"), Target::this_thread()};
    lseek(776, 1, SEEK_SET);
    lseek(777, 4242, SEEK_CUR);
    std::vector<OwnedRecord> samples;
    sampler.flush([&](const Record& record) {
      if (record.sample()) samples.emplace_back(record);
    });
    ASSERT_EQ(samples.size(), 1);
    EXPECT_EQ(samples[0]->sample()->field("offset").value().integer(), 4242);
    EXPECT_EQ(samples[0]->sample()->field("common_pid").value().integer(), gettid());
    EXPECT_FALSE(samples[0]->sample()->field("absent"));
  }
}

TEST(Tracepoints, FiltersAreTermsAndSurviveSpelling) {
  REQUIRE_TRACEPOINTS();
  const EventList events =
      parse_events("syscalls:sys_enter_lseek/filter='offset > 2'/").filtered("fd == 777");
  Counters counters{events.to_string()};
  const Counts counts = counters.measure([] {
    for (int offset = 0; offset < 10; offset++) lseek(777 - offset % 2, offset, SEEK_SET);
  });
  EXPECT_EQ(counts[0].value(), 3);
  EXPECT_THAT(error_of([] { parse_events("task-clock").filtered("a == 1"); }),
              HasSubstr("takes no filter"));
}

TEST(Tracepoints, ToolsFilterAndSortByFields) {
  REQUIRE_TRACEPOINTS();
  const ScratchFolder folder;
  const RunOptions here{.folder = folder.path()};
  const std::string event = "syscalls:sys_enter_write";
  EXPECT_THAT(
      run_tool("stat", followed_by({"-x,", "-e", event, "--filter", "count == 7", "-e", event},
                                   writing_command))
          .err,
      AllOf(testing::StartsWith("2,,"), HasSubstr("\n7,,")));
  EXPECT_THAT(run_tool("record", {"-e", event, "--filter", "size == 7", "true"}, here).err,
              AllOf(HasSubstr("refuses the filter 'size == 7'"), HasSubstr("fd, buf, count")));
  EXPECT_THAT(run_tool("record", {"--filter", "a == 1", "true"}, here).err,
              HasSubstr("must follow"));

  ASSERT_EQ(run_tool("record",
                     followed_by({"-N", "-e", event, "--filter", "fd == 1"}, writing_command), here)
                .status,
            0);
  for (const char* keys : {"count", "sys_enter_write.count", "syscalls:sys_enter_write.COUNT"})
    EXPECT_THAT(run_tool("report", {"--sort", keys}, here).out,
                ContainsRegex("71.43% +3 *\n +28.57% +7"));
  EXPECT_THAT(run_tool("report", words_of("--weight count -F period,count"), here).out,
              ContainsRegex("Total weight : 29\n.* 15 +3 *\n +14 +7"));
  EXPECT_THAT(run_tool("report", {}, here).out,
              AllOf(HasSubstr("Trace output"), HasSubstr("fd: 0x00000001")));
  EXPECT_THAT(run_tool("report", {"--sort", "size"}, here).err, HasSubstr("fd, buf, count"));
}

TEST(Tracepoints, PerfAndLibprofPrintEachOthersRecordingsAlike) {
  REQUIRE_TRACEPOINTS();
  REQUIRE_PERF_APART();
  const ScratchFolder folder;
  const RunOptions here{.folder = folder.path()};
  const Words flags = {"-N", "-e", "sched:sched_switch,syscalls:sys_e*_openat,kmem:kmalloc",
                       "sleep", "0.01"};
  for (const bool by_perf : {false, true}) {
    const Outcome recorded =
        by_perf
            ? run_perf_apart(current_perf(), followed_by({"record", "--no-bpf-event"}, flags), here)
            : run_tool("record", flags, here);
    ASSERT_EQ(recorded.status, 0) << recorded;
    const std::string ours = run_tool("script", {}, here).out;
    EXPECT_THAT(ours, AllOf(HasSubstr("prev_comm=sleep"), HasSubstr("dfd: 0x")));
    EXPECT_EQ(ours, run_perf_apart(current_perf(), {"script"}, here).out);
  }
  const Outcome piped = run_tool("record", followed_by({"-o", "-"}, flags));
  const RunOptions fed{.input = folder.write("pipe.data", piped.out)};
  EXPECT_THAT(run_tool("script", {"-i", "-"}, fed).out, HasSubstr("prev_comm=sleep"));
  for (const std::string& perf : all_perfs())
    EXPECT_THAT(run_perf_apart(perf, {"script", "-i", "-"}, fed).out, HasSubstr("prev_comm=sleep"))
        << perf;
}

/// Small numbers and short strings, which are what a kernel would write.
ByteBuffer plausible_payload(const Tracepoint& tracepoint) {
  size_t size = 0;
  for (const PayloadField& field : tracepoint.fields())
    size = std::max<size_t>(size, field.offset + field.size);
  ByteBuffer payload(size);
  uint64_t next = 0;
  for (const PayloadField& field : tracepoint.fields()) {
    uint64_t value = field.name == "common_type" ? tracepoint.id() : 1 + next++ % 3;
    if (field.kind == PayloadValue::Kind::string) value = 'a';
    if (field.storage != PayloadField::Storage::fixed) {
      const size_t start = payload.size();
      payload.resize(start + 32);
      payload[start] = std::byte{'a'};
      value = 32 << 16 |
              (field.storage == PayloadField::Storage::dynamic ? start : start - field.offset - 4);
    }
    std::memcpy(payload.data() + field.offset, &value, std::min<size_t>(field.size, 8));
  }
  payload.resize((payload.size() + 64) / 8 * 8 + 4);
  return payload;
}

TEST(Tracepoints, NearlyAllOfTheKernelsArePrintedAsPerfPrintsThem) {
  REQUIRE_TRACEPOINTS();
  REQUIRE_PERF_APART();
  const Tracefs tracefs;
  const size_t stride = std::getenv("LIBPROF_THOROUGH") ? 1 : 5;
  std::vector<RecordedEvent> events;
  ByteBuffer records;
  size_t seen = 0;
  for (const TracepointName& name : tracefs.list()) {
    if (name.system == "ftrace" || seen++ % stride != 0) continue;
    const auto format = tracefs.format(name);
    if (!format) continue;  // another test's probe
    RecordedEvent& event = events.emplace_back(
        RecordedEvent{.name = name.to_string(), .ids = {seen}, .tracepoint = format});
    event.attr->type = PERF_TYPE_TRACEPOINT;
    event.attr->config = format->id();
    event.attr->sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_RAW;
    const ByteBuffer payload = plausible_payload(*format);
    RecordBuilder{records, RecordType::sample}
        .put(uint64_t{seen})
        .put(static_cast<uint32_t>(payload.size()))
        .put_bytes(payload)
        .finish();
  }
  const ScratchFolder folder;
  RecordingWriter writer{folder / "perf.data", events};
  writer.write(records);
  writer.finish();

  const Words arguments = {"script", "-i", folder / "perf.data", "-F", "event,trace"};
  const auto ours = lines_of(run_tool("script", {arguments.begin() + 1, arguments.end()}).out);
  const auto lines = lines_of(run_perf_apart(current_perf(), arguments).out);
  std::map<std::string, std::string> perfs;
  for (const std::string& line : lines)
    if (const Words words = words_of(line); !words.empty()) perfs[words[0]] = line;
  ASSERT_EQ(ours.size(), events.size());
  std::vector<std::string> differences;
  size_t judged = 0;
  for (const std::string& line : ours) {
    const std::string name = words_of(line)[0];
    // The second is what perf makes of "%*pbl".
    if (perfs[name].find("FAILED TO PARSE") != line.npos || perfs[name].ends_with("(nil)bl"))
      continue;
    judged++;
    if (line == perfs[name]) continue;
    differences.push_back(line + "\n" + perfs[name]);
    EXPECT_FALSE(name.starts_with("syscalls:") || name.starts_with("sched:")) << differences.back();
  }
  if (stride == 1) {
    for (const std::string& difference : differences) std::puts(difference.c_str());
    std::printf("%zu of %zu differ; perf fails on %zu more\n", differences.size(), judged,
                ours.size() - judged);
  }
  EXPECT_LT(differences.size(), judged / 25) << testing::PrintToString(differences);
}

}  // namespace
}  // namespace libprof::test
