// What the values of a profile are made of: a hybrid CPU's events, cycles, and fields as weights.

#include <gmock/gmock.h>

#include <sstream>

#include <libprof/annotation.hpp>
#include <libprof/profile_difference.hpp>
#include <libprof/report.hpp>

#include "libprof/config.hpp"
#include "libprof/profile/records/core_kinds.hpp"
#include "test/machines/test_bed.hpp"
#include "test/profile/rows.hpp"
#include "test/support/made_recording.hpp"

namespace libprof::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

Words merged_names(const Words& names) {
  std::vector<RecordedEvent> events;
  for (const std::string& name : names) events.push_back({.name = name});
  Words merged;
  for (const ProfileEvent& event : MergedEvents{events, true}.events) merged.push_back(event.name);
  return merged;
}

TEST(CoreKinds, AreMergedWhereTheyCountTheSame) {
  EXPECT_THAT(merged_names({"cpu_core/cycles:ppp/", "cpu_atom/cycles:pp/", "dummy:HG"}),
              ElementsAre("cycles:ppp", "dummy:HG"));
  EXPECT_THAT(merged_names({"armv8_cortex_a53/cycles/u", "armv8_cortex_a72/cycles/u",
                            "armv8_cortex_a53/cycles/k", "armv8_cortex_a72/cycles/k"}),
              ElementsAre("cycles:u", "cycles:k"));
  EXPECT_THAT(merged_names({"cpu_core/mem-loads,ldlat=30/P", "cpu_atom/mem-loads,ldlat=30/P"}),
              ElementsAre("cpu/mem-loads,ldlat=30/P"));
  for (const Words& apart :
       {Words{"cpu_core/cycles/", "cpu_core/cycles/"},
        Words{"cpu_core/cycles/", "cpu_atom/branches/"}, Words{"ibs_op//", "ibs_fetch//"}})
    EXPECT_EQ(merged_names(apart), apart);
}

TEST(CoreKinds, KeepTheirGroup) {
  const MergedEvents merged{std::vector<RecordedEvent>{{.name = "cpu_core/a/", .group_size = 2},
                                                       {.name = "cpu_core/b/"},
                                                       {.name = "cpu_atom/a/", .group_size = 2},
                                                       {.name = "cpu_atom/b/"}},
                            true};
  ASSERT_EQ(merged.events.size(), 2U);
  EXPECT_EQ(merged.events[0].group_size, 2U);
}

/// Cycles at 1000 Hz: 100 ms at 4 GHz on a P core, and 400 ms at 2 GHz on an E core. Before them
/// come 50 samples of one cycle, as while the kernel looks for the period.
class Hybrid : public testing::Test {
 protected:
  Hybrid() {
    Attr attr;
    attr->type = PERF_TYPE_HARDWARE;
    attr->freq = true;
    attr->sample_freq = 1000;
    attr->sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD;
    RecordingWriter writer{path_,
                           {{"cpu_core/cycles/P", attr, {1}}, {"cpu_atom/cycles/P", attr, {2}}}};
    ByteBuffer bytes;
    for (const auto& [id, ip, count, period] : {std::array<uint64_t, 4>{1, 0x10, 50, 1},
                                                {1, 0x20, 100, 4'000'000},
                                                {2, 0x30, 400, 2'000'000}})
      for (uint64_t left = count; left > 0; left--)
        RecordBuilder{bytes, RecordType::sample, PERF_RECORD_MISC_USER}
            .put(id)
            .put(ip)
            .put(period)
            .finish();
    writer.write(bytes);
    writer.finish();
  }

  ScratchFolder folder_;
  std::string path_ = folder_ / "hybrid.data";
};

TEST_F(Hybrid, IsOneValueThatEveryViewCanSplit) {
  const Profile profile = Profile::open(path_);
  ASSERT_EQ(profile.events().size(), 1U);
  EXPECT_EQ(profile.events()[0].name, "cycles:P");
  EXPECT_THAT(rows_of(profile.table({{"tag.core"}})),
              ElementsAre("cpu_atom 800000000/800000000", "cpu_core 400000050/400000050"));
  std::ostringstream report;
  write_report(report, profile);
  EXPECT_THAT(report.str(), HasSubstr("# Kinds of core: cpu_atom 66.67%, cpu_core 33.33%\n"));
  EXPECT_EQ(compare_profiles(std::array{profile, profile}, {{"tag.core"}})[0].rows.size(), 2U);
  EXPECT_THAT(profile.to_string(ProfileFormat::folded), testing::EndsWith(" 1200000050\n"));
  for (const ProfileFormat format :
       {ProfileFormat::folded, ProfileFormat::svg, ProfileFormat::firefox})
    EXPECT_THAT(profile.to_string(format, {.root_tags = {"core"}}), HasSubstr("[cpu_atom]"));
  EXPECT_THAT(profile.to_string(ProfileFormat::html), HasSubstr("core=cpu_atom"));

  EXPECT_EQ(Profile::open(path_, {.merge_cores = false}).events().size(), 2U);
  for (const bool merge : {false, true}) {
    Recording recording{path_};
    EXPECT_EQ(Annotation(recording, {.merge_cores = merge}).events().size(), merge ? 1U : 2U);
  }
}

TEST_F(Hybrid, HasEachHalfForTheTools) {
  EXPECT_THAT(
      run_tool("export", {path_, "-e", "cpu_atom/cycles", "-o", "-", "--format", "folded"}).out,
      testing::EndsWith(" 800000000\n"));
  EXPECT_THAT(run_tool("report", {"-i", path_, "--no-merge"}).out,
              HasSubstr("400  of event 'cpu_atom/cycles/P'"));
}

TEST_F(Hybrid, GivesFirefoxSamplesAndPprofTime) {
  const Profile profile = Profile::open(path_);
  EXPECT_THAT(
      profile.to_string(ProfileFormat::firefox),
      ContainsRegex(R"("weightType":"samples","weight":\[[^,]+,183\.333[0-9]*,366\.666[0-9]*])"));
  REQUIRE(LIBPROF_HAVE_PPROF, "built without the feature pprof");
  const Profile pprof = Profile::parse(profile.to_string(ProfileFormat::pprof), "pprof");
  ASSERT_EQ(pprof.events().size(), 2U);
  EXPECT_EQ(pprof.events()[1].name, "cpu");
  EXPECT_THAT(rows_of(pprof.table({{"tag.core"}, {1}})),
              ElementsAre("cpu_atom 400000000/400000000", "cpu_core 100000125/100000125"));
}

TEST(HybridModel, ProfileShowsBothKindsOfCore) {
  REQUIRE_TEST_BED();
  for (const char* model : {"alder-lake", "big-little-6.1", "apple-m1"}) {
    const ScratchFolder folder;
    Words arguments = words_of("-o p.folded --split-by core --");
    for (const std::string& word : spin_on_cpus(60, 60)) arguments.push_back(word);
    const Outcome outcome = Model{model}.run_tool("profile", arguments, {.folder = folder.path()});
    EXPECT_THAT(outcome.err, HasSubstr("# Kinds of core: ")) << model;
    for (const char* stack : {";\\[[a-z0-9_]+\\];[^\n]*first", ";\\[[a-z0-9_]+\\];[^\n]*second"})
      EXPECT_THAT(contents_of(folder / "p.folded"), ContainsRegex(stack)) << model;
  }
}

/// A tracepoint whose `ret` is 100, 28 and -11, and a clock whose samples have weights of 5 and 0.
Profile weighed_by(const std::string& weight) {
  std::vector<RecordedEvent> events(2);
  events[0] = {.name = "io:done", .tracepoint = Tracepoint::parse("io", R"(name: done
ID: 7
field:long ret;offset:0;size:4;signed:1;
field:char name[4];offset:0;size:4;
print fmt: "%d", REC->ret)")};
  events[0].attr->sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_RAW;
  events[1].attr->type = PERF_TYPE_SOFTWARE;
  events[1].attr->sample_period = 1000;
  events[1].attr->sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_WEIGHT;
  Decoder decoder;
  for (const uint64_t id : {1, 2}) decoder.add_event(events[id - 1].attr, std::array{id});
  ProfileBuilder builder{events, {.weight = weight}};
  const auto add = [&](uint64_t id, uint32_t first, int32_t second) {
    ByteBuffer bytes;
    RecordBuilder{bytes, RecordType::sample, PERF_RECORD_MISC_USER}
        .put(id)
        .put(first)
        .put(second)
        .finish();
    builder.add(decoder.decode(bytes));
  };
  for (const int32_t ret : {100, 28, -11}) add(1, 4, ret);
  for (const uint32_t latency : {5, 0}) add(2, latency, 0);
  return builder.snapshot();
}

TEST(Weights, ComeFromAnyField) {
  const Profile by_payload = weighed_by(" done.RET / bytes");
  EXPECT_EQ(by_payload.events()[0].total, (Weight{3, 128}));
  EXPECT_EQ(by_payload.events()[0].unit, "bytes");
  EXPECT_EQ(by_payload.events()[1].total, (Weight{2, 2000}));
  EXPECT_THAT(by_payload.warnings(), testing::Contains(HasSubstr("in 1 of 3 samples")));

  const Profile by_sample = weighed_by("weight");
  EXPECT_EQ(by_sample.events()[1].total, (Weight{2, 5}));
  EXPECT_FALSE(by_sample.events()[1].is_time);
  EXPECT_THAT(error_of([] { weighed_by("name"); }), HasSubstr("is no number"));
  EXPECT_THAT(error_of([] { weighed_by("size"); }), HasSubstr("io:done: ret, name\n  weight"));
}

}  // namespace
}  // namespace libprof::test
