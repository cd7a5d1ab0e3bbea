#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include <libprof/recording_text.hpp>

#include "libprof/base/descriptor.hpp"
#include "libprof/config.hpp"
#include "libprof/perf_data/features.hpp"
#include "libprof/record/layout.hpp"
#include "test/perf_data/recordings.hpp"

namespace libprof::test {

std::vector<Form> all_forms() {
  if (!LIBPROF_HAVE_ZSTD) return {{false, 0}, {true, 0}};
  return {{false, 0}, {true, 0}, {false, 1}, {true, 1}};
}

RecordingWriter writer_of(const std::string& path, Form form, std::vector<RecordedEvent> events,
                          HeaderFeatures features) {
  const RecordingWriterOptions options{.compression_level = form.level};
  if (!form.pipe) return {path, std::move(events), std::move(features), options};
  const Descriptor file{open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
  return {file.get(), path, std::move(events), std::move(features), options};
}

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

size_t samples_by(const std::string& perf, const std::string& path) {
  const Outcome outcome = run({perf, "script", "-G", "-F", "time", "-i", path});
  EXPECT_EQ(outcome.status, 0) << perf << outcome;
  return lines_of(outcome.out).size();
}

/// Enough, with chains that do not compress, to span several compressed records.
void write_rounds(RecordingWriter& writer, uint64_t rounds) {
  std::mt19937_64 random{1};
  for (uint64_t time = 1; time <= rounds * 1000; time++) {
    writer.write(sample_at(time * 1000, 1, {random(), random(), random(), random(), random()}));
    if (time % 1000 == 0) writer.end_round();
  }
}

std::vector<RecordedEvent> random_events(std::mt19937_64& random) {
  std::vector<RecordedEvent> events(1 + random() % 5);
  uint64_t next_id = 1;
  for (RecordedEvent& event : events) {
    std::array<uint64_t, Attr::capacity / 8> words{};
    for (size_t i = 0, count = 8 + random() % 25; i < count; i++) words[i] = random();
    event.attr = Attr{std::as_bytes(std::span{words})};
    event.attr->sample_type = event.attr->sample_type % (1 << 25) | PERF_SAMPLE_IDENTIFIER;
    event.attr->sample_id_all = 1;
    event.attr.set_flag(Attr::Flag::defer_callchain, false);
    event.name = std::string(1 + random() % 200, static_cast<char>('a' + random() % 26));
    event.unit = random() % 2 ? "Joules" : "";
    event.scale = random() % 2 ? 1 : 0.25;
    for (size_t count = 1 + random() % 8; count > 0; count--) event.ids.push_back(next_id++);
  }
  if (events.size() > 2) events[1].group_size = 2;
  return events;
}

/// Of any type that the kernel has or may get, with an id at both of the places where one can be.
ByteBuffer random_record(std::mt19937_64& random, uint64_t id) {
  ByteBuffer bytes;
  const auto type = RecordType(random() % 2 ? uint64_t{PERF_RECORD_SAMPLE} : 1 + random() % 40);
  RecordBuilder record{bytes, type, static_cast<uint16_t>(random())};
  record.put(id);
  for (size_t words = 4 + (random() % 50 ? random() % 20 : random() % 8184); words > 0; words--)
    record.put(random());
  record.put(id).finish();
  return bytes;
}

TEST(RecordingWriter, RandomAttrsAndRecordsComeBackAsTheyWent) {
  const ScratchFolder folder;
  for (unsigned seed = 0; seed < 100; seed++) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random{seed};
    const auto events = random_events(random);
    std::vector<std::pair<size_t, ByteBuffer>> written;
    RecordingWriter writer =
        writer_of(folder / "data", all_forms()[seed % all_forms().size()], events);
    for (size_t count = random() % 400; count > 0; count--) {
      const size_t event = random() % events.size();
      written.emplace_back(event, random_record(random, events[event].ids.back()));
      const Bytes bytes = written.back().second;
      const size_t wrap = random() % bytes.size();
      writer.write(bytes.first(wrap), bytes.subspan(wrap));
      if (random() % 60 == 0) writer.end_round();
    }
    writer.finish();

    Recording recording{folder / "data", {.order = RecordingOptions::Order::file}};
    ASSERT_EQ(recording.events().size(), events.size());
    for (size_t i = 0; i < events.size(); i++) {
      const auto all_of = [](const RecordedEvent& e) {
        return std::tie(e.name, e.attr, e.ids, e.group_size, e.unit, e.scale);
      };
      EXPECT_TRUE(all_of(recording.events()[i]) == all_of(events[i]));
    }
    decltype(written) found;
    for (const Record& record : recording)
      if (const auto event = record.event_index())
        found.emplace_back(*event, ByteBuffer{record.bytes().begin(), record.bytes().end()});
    EXPECT_TRUE(found == written);
    EXPECT_FALSE(recording.recovered());
  }
}

TEST(RecordingWriter, EveryPerfOpensEveryForm) {
  REQUIRE(!all_perfs().empty(), "there is no perf");
  const ScratchFolder folder;
  for (const Form form : all_forms()) {
    SCOPED_TRACE(testing::Message() << "pipe " << form.pipe << ", level " << form.level);
    HeaderFeatures features = HeaderFeatures::of_this_machine();
    features.other_sections[200] = ByteBuffer(5);
    RecordingWriter writer = writer_of(folder / "data", form, {plain_event()}, features);
    write_rounds(writer, 3);
    writer.finish();
    for (const std::string& perf : all_perfs()) {
      EXPECT_EQ(samples_by(perf, folder / "data"), 3000) << perf;
      const Outcome report = run({perf, "report", "--stdio", "-g", "none", "-i", folder / "data"});
      EXPECT_THAT(report.out, HasSubstr("3K of event 'my-clock'")) << perf << report;
    }
  }
}

TEST(RecordingWriter, DescribesThisMachineAsPerfDoes) {
  REQUIRE(!current_perf().empty(), "there is no current perf");
  const ScratchFolder folder;
  const Outcome recorded = run({current_perf(), "record", "--no-bpf-event", "-N", "-e",
                                "cpu-clock:u", "-o", folder / "perf", "true"});
  REQUIRE(recorded.status == 0, "perf cannot record here");
  RecordingWriter{folder / "ours", {plain_event()}}.finish();
  const auto header = [&](const char* name) {
    return run({current_perf(), "report", "--header-only", "-I", "-i", folder / name}).out;
  };
  const std::string ours = header("ours");
  size_t compared = 0;
  for (const std::string& line : lines_of(header("perf")))
    for (const char* start : {"# hostname", "# os release", "# arch", "# nrcpus", "# cpuid",
                              "# total memory", "# sibling sockets", "# sibling threads"})
      if (line.starts_with(start)) {
        EXPECT_THAT(ours, HasSubstr(line + "\n"));
        compared++;
      }
  EXPECT_GE(compared, 8);
}

TEST(RecordingWriter, FeaturesComeBackAsTheyWent) {
  const ScratchFolder folder;
  HeaderFeatures features = HeaderFeatures::of_this_machine();
  features.tracing_data = ByteBuffer(200'000, std::byte{3});
  features.caches = {{2, 64, 512, 8, "Unified", "256K", "0-1"}};
  features.memory_topology = {{1 << 27, {{3, {0b1011}}}}};
  features.sample_times = {1'000'000'000, 3'500'000'000};
  features.clock_reference = {CLOCK_MONOTONIC, 5'000'000'000, 6'000'000'007};
  features.pmu_capabilities = {{"cpu", {{"branches", "32"}}}, {"other", {{"slots", "8"}}}};
  features.hybrid_pmus = {{"cpu_atom", "4-7"}};
  features.other_sections[130] = ByteBuffer(16, std::byte{9});
  for (const Form form : all_forms()) {
    RecordingWriter writer = writer_of(folder / "data", form, {plain_event()}, features);
    write_rounds(writer, 1);
    writer.add_build_id({"/bin/x", ByteBuffer(16, std::byte{0xab})});
    writer.finish();

    Recording recording{folder / "data"};
    EXPECT_EQ(times_in(recording).size(), 1000);
    const HeaderFeatures& found = recording.features();
    EXPECT_EQ(found.command_line, features.command_line);
    EXPECT_TRUE(found.tracing_data == features.tracing_data);
    EXPECT_EQ(found.other_sections == features.other_sections, !form.pipe);
    ASSERT_EQ(found.build_ids.size(), 1);
    EXPECT_EQ(found.build_ids[0].path, "/bin/x");
    EXPECT_EQ(found.build_ids[0].build_id, ByteBuffer(16, std::byte{0xab}));
    for (const char* line :
         {"#  L2 Unified             256K [0-1]\n", "#    3 [384M]: 0-1,3\n", "2500.000 ms\n",
          " = 5.000000 (TOD) = 6.000000007 (monotonic)\n", "# cpu pmu capabilities: branches=32\n",
          "# other pmu capabilities: slots=8\n", "# cpu_atom cpu list : 4-7\n"})
      EXPECT_THAT(header_text(recording, HeaderDetail::full), HasSubstr(line));
  }
}

TEST(RecordingWriter, WritesTheSmallestAttrThatHoldsItsFields) {
  const ScratchFolder folder;
  for (const auto& [config, size] : {std::pair{2U, 128U}, {3, 136}, {4, 144}}) {
    RecordedEvent event = plain_event();
    event.attr->size = 200;
    event.attr.set_config(config, 5);
    writer_of(folder / "data", {}, {event}).finish();
    EXPECT_EQ(header_of(contents_of(folder / "data")).attr_entry_size, size + 16);
    const Recording recording{folder / "data"};
    EXPECT_EQ(recording.events()[0].attr->size, size);
    EXPECT_EQ(recording.events()[0].attr.config(config), 5);
  }
}

TEST(RecordingWriter, WritesAlignedRecordsOfKnownTypesAndCompressesOnlyWhenAsked) {
  const ScratchFolder folder;
  for (const Form form : all_forms()) {
    RecordingWriter writer =
        writer_of(folder / "data", form, {plain_event()}, HeaderFeatures::of_this_machine());
    write_rounds(writer, 9);
    ByteBuffer odd = sample_at(1);
    odd.resize(odd.size() + 3);
    odd[6] = static_cast<std::byte>(odd.size());
    writer.write(Decoder{plain_event().attr}.decode(odd));
    EXPECT_THAT(error_of([&] { writer.write(odd); }), HasSubstr("not whole records"));
    writer.finish();

    size_t compressed = 0;
    for (const Record& record : Recording{folder / "data"}) {
      ASSERT_EQ(record.bytes().size() % 8, 0);
      ASSERT_NE(to_string(record.type()), "UNKNOWN");
      ASSERT_NE(record.type(), RecordType::compressed2);
      compressed += record.type() == RecordType::compressed;
    }
    EXPECT_EQ(compressed > 0, form.level > 0);
  }
}

TEST(RecordingWriter, WritesTheFeaturesThatOtherReadersNeed) {
  const ScratchFolder folder;
  RecordingWriter{folder / "data", {plain_event()}}.finish();
  const Recording recording{folder / "data"};
  EXPECT_THAT(recording.warnings(), IsEmpty());
  EXPECT_THAT(recording.features().bits,
              testing::IsSupersetOf({unsigned(Feature::build_id), unsigned(Feature::cpu_counts)}));
  // hotspot orders by rounds from perf 3.17 on.
  EXPECT_THAT(recording.features().version, testing::StartsWith("6.1."));
}

/// Runs `body` in a child, and returns its wait status.
int in_child(const std::function<void()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    body();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

TEST(RecordingWriter, TheFileSurvivesAKilledWriter) {
  const ScratchFolder folder;
  for (const Form form : all_forms()) {
    if (form.pipe) continue;
    const int status = in_child([&] {
      RecordingWriter writer = writer_of(folder / "data", form);
      write_rounds(writer, 2);
      writer.write(sample_at(9'000'000));
      raise(SIGKILL);
    });
    ASSERT_TRUE(WIFSIGNALED(status));
    EXPECT_THAT(header_of(contents_of(folder / "data")).feature_bits, testing::Each(0));
    Recording recording{folder / "data"};
    EXPECT_EQ(times_in(recording).size(), 2000);
    EXPECT_EQ(recording.events()[0].name, "my-clock");
    EXPECT_THAT(warning_kinds(recording), ElementsAre(Kind::unfinished));
    for (const std::string& perf : all_perfs())
      EXPECT_EQ(samples_by(perf, folder / "data"), 2000) << perf << " at level " << form.level;
  }
}

TEST(RecordingWriter, TheFileSurvivesAFullDisk) {
  const ScratchFolder folder;
  const int status = in_child([&] {
    const rlimit room{200'000, 200'000};
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &room);
    RecordingWriter writer = writer_of(folder / "data", {});
    if (!error_of([&] { write_rounds(writer, 5); }).starts_with("cannot write")) _exit(1);
    if (error_of([&] { writer.flush(); }).find("an earlier write failed") == std::string::npos)
      _exit(2);
    writer.finish();
  });
  ASSERT_EQ(status, 0);
  Recording recording{folder / "data"};
  EXPECT_GT(times_in(recording).size(), 2400);
  EXPECT_THAT(warning_kinds(recording), ElementsAre(Kind::unfinished));
  for (const std::string& perf : all_perfs()) EXPECT_EQ(samples_by(perf, folder / "data"), 2000);
}

TEST(RecordingWriter, AForkedChildDoesNotFinishItsParentsFile) {
  const ScratchFolder folder;
  std::optional<RecordingWriter> writer = writer_of(folder / "data", {});
  writer->write(sample_at(1));
  in_child([&] { writer.reset(); });
  writer.reset();
  EXPECT_THAT(times_in(folder / "data"), ElementsAre(1));
}

TEST(RecordingWriter, KeepsWhatWasThereAndMakesAPrivateFile) {
  const ScratchFolder folder;
  const auto mode_of = [&](const char* name) {
    struct stat status{};
    lstat((folder / name).c_str(), &status);
    return status.st_mode;
  };
  chmod(folder.write("data", "before").c_str(), 0666);
  EXPECT_THAT(error_of([&] { writer_of(folder / "data", {}, {}); }), HasSubstr("needs an event"));
  EXPECT_THAT(error_of([&] { writer_of(folder / "data", {.level = 99}); }), HasSubstr("zstd"));
  EXPECT_FALSE(exists(folder / "data.old"));

  writer_of(folder / "data", {}).finish();
  EXPECT_EQ(contents_of(folder / "data.old"), "before");
  EXPECT_EQ(mode_of("data"), S_IFREG | 0600);
  RecordingWriter{folder / "data", {plain_event()}, {}, {.keep_old = false}}.finish();
  EXPECT_EQ(contents_of(folder / "data.old"), "before");

  ASSERT_EQ(symlink(folder.write("target", "linked").c_str(), (folder / "link").c_str()), 0);
  writer_of(folder / "link", {}).finish();
  EXPECT_TRUE(S_ISLNK(mode_of("link")));
  EXPECT_EQ(mode_of("target"), S_IFREG | 0600);
  EXPECT_EQ(contents_of(folder / "target.old"), "linked");
}

TEST(RecordingWriter, AFifoGetsThePipeFormat) {
  const ScratchFolder folder;
  ASSERT_EQ(mkfifo((folder / "fifo").c_str(), 0600), 0);
  const Descriptor end{open((folder / "fifo").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  writer_of(folder / "fifo", {}).write(sample_at(4));
  Recording recording{end.get(), "fifo"};
  EXPECT_TRUE(recording.layout().pipe);
  EXPECT_THAT(times_in(recording), ElementsAre(4));
}

}  // namespace
}  // namespace libprof::test
