#include <gmock/gmock.h>

#include <random>
#include <thread>

#include <libprof/event.hpp>

#include "libprof/config.hpp"
#include "libprof/pmu/state.hpp"
#include "test/support/machines.hpp"

namespace libprof::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

std::string names_of(const std::vector<Pmu>& pmus) {
  std::string names;
  for (const Pmu& pmu : pmus) names += (names.empty() ? "" : " ") + pmu.name();
  return names;
}

TEST(Format, SpreadsAValueOverSplitRanges) {
  // The example of perf-list(1): AMD's event 0x28f with the mask 3 is r20000038f.
  const PmuFormat event = PmuFormat::parse("event", "config:0-7,32-35");
  Attr attr;
  event.encode(attr, 0x28f);
  PmuFormat::parse("umask", " config: 8-15\r\n").encode(attr, 3);
  EXPECT_EQ(attr->config, 0x20000038f);
  EXPECT_THAT(error_of([&] { event.encode(attr, 0x1000); }), HasSubstr("maximum is 4095"));
  for (const char* bad :
       {"", "config", "config:", "config5:0", "config:64", "config:7-0", "config:a"})
    EXPECT_THAT(error_of([&] { PmuFormat::parse("x", bad); }), HasSubstr("is not a format")) << bad;
}

TEST(Format, RoundTripsAnyMaskAndLeavesOtherBits) {
  std::mt19937_64 random{1};
  for (int round = 0; round < 2000; round++) {
    const PmuFormat format{"x", static_cast<unsigned>(random() % 5),
                           round ? random() | 2 : UINT64_MAX};
    const uint64_t before = random();
    const uint64_t value = random() & format.max_value();
    Attr attr;
    attr.set_config(format.config, before);
    format.encode(attr, value);
    ASSERT_EQ(format.decode(attr), value);
    ASSERT_EQ(attr.config(format.config) & ~format.mask, before & ~format.mask);
    ASSERT_EQ(PmuFormat::parse("x", format.bits()).mask, format.mask);
  }
}

TEST(Catalog, DescribesTheBroadwellServer) {
  const std::string root = public_data("sysfs/broadwell-ep-2s");
  REQUIRE(!root.empty(), "the captured Broadwell tree is absent");
  const PmuCatalog pmus = PmuCatalog::from_sysfs(root);
  EXPECT_EQ(pmus.all().size(), 34);
  const Pmu core = pmus.cores().at(0);
  EXPECT_FALSE(core.is_hybrid());
  EXPECT_EQ(core.max_precise(), 3);
  EXPECT_EQ(core.capabilities().at("pmu_name"), "broadwell");
  EXPECT_TRUE(pmus.find("uncore_imc_0")->is_uncore());
  EXPECT_EQ(pmus.find("uncore_imc_0")->cpus().size(), 2);
  EXPECT_EQ(pmus.find("power")->event("energy-pkg")->scale, 0x1p-32);
  EXPECT_TRUE(pmus.find("msr")->event("cpu_thermal_margin")->snapshot);
  const Pmu trace = *pmus.find_type(8);
  EXPECT_TRUE(trace.is_auxtrace() && trace.is_selectable());
  EXPECT_EQ(trace.default_config(), 0x2401);
}

TEST(Catalog, MatchesNamesAliasesPrefixesAndGlobs) {
  const MadeSysfs tree;
  tree.make_server();
  const PmuCatalog pmus = tree.catalog();
  EXPECT_EQ(names_of(pmus.match("IMC")), "uncore_imc_2 uncore_imc_10");
  EXPECT_EQ(names_of(pmus.match("imc_1")), "");
  EXPECT_EQ(names_of(pmus.match("*imc*")), "uncore_imc_2 uncore_imc_10 uncore_imc_free_running_0");
  EXPECT_EQ(names_of(pmus.match("type_6")), "uncore_imc_2");
  EXPECT_EQ(pmus.find("Uncore_Type_6_2")->type(), 120);
  EXPECT_FALSE(pmus.find(".."));
  EXPECT_EQ(pmus.find("hv")->identifier(), "0x30");
  EXPECT_THAT(pmus.find("hv")->event("TICKS")->parameters(), ElementsAre("core"));
}

TEST(Catalog, ReadsOnlyWhatIsNeededAndNamesAMalformedFile) {
  const std::pair<std::string, std::string> damages[] = {
      {"type", "four"},           {"cpumask", "3-"},          {"format/event", "config:99"},
      {"events/e", ""},           {"events/e", "event=zero"}, {"events/e", "event=0x100"},
      {"events/e", "event=1,,/"}, {"events/e", "nothing=1"},  {"events/e.scale", "1,5"}};
  for (const auto& [file, text] : damages) {
    const MadeSysfs tree;
    tree.add_pmu("cpu", 4, "format/event=config:0-7 events/good=event=1");
    tree.add_pmu("bad", 20, "format/event=config:0-7 events/e=event=1");
    const std::string path = tree.write("bus/event_source/devices/bad/" + file, text);
    const PmuCatalog pmus = tree.catalog("Made-1-1", tree.write("table.json", "damaged"));
    EXPECT_EQ(parse_events("cycles,good,cpu/good/,cpu/event=2/,r12,cs", pmus).size(), 6);
    EXPECT_THAT(error_of([&] { parse_events("bad/e/", pmus); }), HasSubstr(path)) << text;
  }
  EXPECT_THAT(error_of([] { PmuCatalog::from_sysfs("/etc"); }), HasSubstr("not a copy of /sys"));
}

TEST(Catalog, WorksInMemoryAndItsPmusOutliveIt) {
  const Event event = parse_events(
      "fake/hits,way=2/",
      PmuCatalog::from_descriptions({{.name = "fake",
                                      .type = 77,
                                      .formats = {PmuFormat::parse("way", "config1:4-5")},
                                      .events = {{.name = "hits", .terms = "config=9"}}}}))[0];
  EXPECT_EQ(event.attr().type, 77);
  EXPECT_EQ(event.attr().config, 9);
  EXPECT_EQ(event.attr().config1, 0x20);
  EXPECT_EQ(event.encodings()[0].pmu.events().size(), 1);
}

TEST(Catalog, SharesWhatWasLearnedBetweenThreads) {
  const MadeSysfs tree;
  tree.make_hybrid();
  const PmuCatalog pmus = tree.catalog();
  std::vector<std::thread> threads;
  for (const PmuFeature feature : {PmuFeature::exclude_guest, PmuFeature::build_id})
    threads.emplace_back([&, feature] {
      note_missing(parse_events("mem-loads", pmus)[0].encodings()[1].pmu, feature);
    });
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(names_of(pmus.cores()), "cpu_core cpu_atom");
  EXPECT_TRUE(pmus.cores()[1].lacks(PmuFeature::exclude_guest));
  EXPECT_TRUE(pmus.cores()[1].lacks(PmuFeature::build_id));
  EXPECT_FALSE(pmus.cores()[0].lacks(PmuFeature::build_id));
}

#ifdef __x86_64__
TEST(Libpfm, SuppliesTheVendorsNames) {
  REQUIRE(LIBPROF_HAVE_LIBPFM, "built without libpfm4");
  const MadeSysfs tree;
  tree.make_server();
  setenv("LIBPFM_FORCE_PMU", "skl", 1);
  const PmuCatalog pmus =
      PmuCatalog::from_sysfs(tree.path(), {.table_path = std::vector<std::string>{}});
  // The codes are those of Intel's manual for Skylake.
  const EventList events =
      parse_events("mem_load_retired.l3_miss:pp,cpu/CYCLE_ACTIVITY.STALLS_TOTAL,cmask=1/", pmus);
  EXPECT_EQ(events[0].attr().config, 0x20d1);
  EXPECT_EQ(events[1].attr().config, 0x010004a3);
  EXPECT_THAT(error_of([&] { parse_events("mem_load_retired.l3_mis", pmus); }),
              HasSubstr("did you mean 'mem_load_retired.l3_miss'"));
  EXPECT_THROW(parse_events("mem_load_retired.l3_miss.u", pmus), Error);
  unsetenv("LIBPFM_FORCE_PMU");
}
#endif

class Tables : public testing::Test {
 protected:
  void SetUp() override { REQUIRE(LIBPROF_HAVE_EVENT_TABLES, "built without nlohmann-json"); }

  MadeSysfs tree;
  ScratchFolder tables;
};

TEST_F(Tables, LinuxLayoutIsChosenByTheCpu) {
  tree.make_server();
  tables.write("pmu-events/arch/x86/mapfile.csv",
               "Family-model,Version,Filename,EventType\r\n\r\nMade-6-55-[0-4],v1,old,core\r\n"
               ",,,\r\"Made-6-(55|5[[:xdigit:]])\",\"v1\",\"new\",\"core\"\r\n");
  tables.write("pmu-events/arch/x86/old/cache.json", R"([{"EventName":"A.B","EventCode":"0x1"}])");
  tables.write("pmu-events/arch/x86/new/virtual-memory.json",
               "\xef\xbb\xbf"
               R"([
    {"EventName":"A.B","EventCode":"0xB7, 0xBB","UMask":"0x1","CounterMask":2,"Invert":"1",
     "MSRIndex":"0x1a6,0x1a7","MSRValue":"0x10001","SampleAfterValue":"1003","Deprecated":"1",
     "BriefDescription":"short","PublicDescription":"long"}])");
  tables.write("pmu-events/arch/x86/new/uncore-memory.json", R"([
    {"EventName":"UNC_M_X","EventCode":"0x4","UMask":"0x3","UMaskExt":"0x2","Unit":"iMC","PerPkg":"1",
     "ScaleUnit":"64Bytes","MetricName":"x_rate","MetricExpr":"UNC_M_X / duration_time"}])");

  EXPECT_EQ(parse_events("a.b", tree.catalog("Made-6-55-4", tables.path()))[0].attr().config, 1);
  const PmuCatalog pmus = tree.catalog("Made-6-55-7", tables.path());
  const EventList events = parse_events("a.b,unc_m_x", pmus);
  EXPECT_EQ(events[0].attr().config, 0x028001b7);
  EXPECT_EQ(events[0].attr().config1, 0x10001);
  EXPECT_EQ(events[0].terms().suggested_period, 1003);
  EXPECT_EQ(events[1].attr().config, 0x200000304);
  EXPECT_EQ(events[1].encodings().size(), 2);
  EXPECT_TRUE(events[1].per_package() && events[1].scale() == 64 && events[1].unit() == "Bytes");
  const NamedEvent named = *pmus.cores()[0].event("a.b");
  EXPECT_EQ(named.topic + named.description + named.long_description, "virtual memoryshortlong");
  EXPECT_TRUE(named.deprecated);
  EXPECT_EQ(pmus.find("uncore_imc_2")->event("unc_m_x")->metric_name, "x_rate");
  EXPECT_EQ(pmus.table_metrics().at(0).name, "x_rate");
  EXPECT_THAT(error_of([&] { parse_events("a.b", tree.catalog("Made-6-66-1", tables.path())); }),
              AllOf(HasSubstr("no table of the vendor's names for Made-6-66-1"),
                    HasSubstr("To get a table")));
}

TEST_F(Tables, EachKindOfArmCoreHasItsOwn) {
  tree.add_pmu("armv8_a", 10, "cpus=0 format/event=config:0-15");
  tree.add_pmu("armv8_b", 11, "cpus=1 format/event=config:0-15");
  tree.add_pmu("ddr0", 12, "cpumask=0 identifier=v2 format/event=config:0-7");
  tree.add_pmu("ddr1", 13, "cpumask=0 identifier=v3 format/event=config:0-7");
  tree.write("devices/system/cpu/cpu0/regs/identification/midr_el1", "0x00000000413fd0c1\n");
  tree.write("devices/system/cpu/cpu1/regs/identification/midr_el1", "0x00000000410fd050\n");
  tables.write("arch/arm64/mapfile.csv",
               "# MIDR\n0x00000000410fd0c0,v1,arm/a,core\n0x00000000410fd050,v1,arm/b,core\n");
  tables.write("arch/arm64/common.json", R"([{"EventName":"L1D_CACHE","EventCode":"0x04"}])");
  tables.write("arch/arm64/arm/a/cache.json", R"([{"ArchStdEvent":"L1D_CACHE"}])");
  tables.write("arch/arm64/arm/b/cache.json",
               R"([{"ArchStdEvent":"L1D_CACHE","EventCode":"0x40"}])");
  tables.write("arch/arm64/soc/x/sys/ddr.json",
               R"([{"EventName":"ddr.read","EventCode":"0x2a","Unit":"ddr","Compat":"v3"}])");
  const EventList events = parse_events("l1d_cache,ddr.read", tree.catalog("", tables.path()));
  ASSERT_EQ(events[0].encodings().size(), 2);
  EXPECT_EQ(events[0].encodings()[0].attr->config, 0x04);
  EXPECT_EQ(events[0].encodings()[1].attr->config, 0x40);
  EXPECT_EQ(events[1].encodings().size(), 1);
  EXPECT_EQ(events[1].attr().type, 13);
}

TEST_F(Tables, AMalformedOneIsNamedWithThePlace) {
  tree.make_server();
  const std::pair<std::string, std::string> damages[] = {
      {"", "line 1"},
      {"[\n{\"EventName\": }]", "line 2, column 15"},
      {"7", "neither a list"},
      {"[7]", "entry 1"},
      {R"([{},{"EventName":"x","EventCode":"zz"}])", "entry 2 ('x'): its EventCode is 'zz'"},
      {R"([{"EventName":"x"}])", "neither an EventCode nor an Encoding"},
      {R"([{"EventName":"x","Encoding":"cpu"}])", "pmu/terms/"},
      {R"([{"EventName":"x","EventCode":"1","ScaleUnit":"MiB"}])", "ScaleUnit"},
      {R"([{"ArchStdEvent":"x"}])", "ArchStdEvent"},
      {R"([{"MetricName":"x"}])", "no MetricExpr"},
      {std::string(100000, '['), "levels of nesting"}};
  for (const auto& [text, problem] : damages) {
    const std::string path = tables.write("Made-1-1.json", text);
    const PmuCatalog pmus = tree.catalog("Made-1-1-0", tables.path());
    EXPECT_THAT(error_of([&] { parse_events("a.b", pmus); }),
                AllOf(HasSubstr(path), HasSubstr(problem)));
  }
  for (const char* line : {"Made-1-1,v1", "Made-(,v1,x,core", "((a{99}){99}){99},v1,x,core",
                           "Filename,Version,Family-model,EventType"}) {
    const std::string path = tables.write("mapfile.csv", line);
    EXPECT_THAT(error_of([&] { tree.catalog("Made-2-2", tables.path()).table_files(); }),
                HasSubstr(path));
  }
}

TEST_F(Tables, DamageAnywhereGivesAnErrorOrATable) {
  tree.make_server();
  const std::string good =
      R"({"Events":[{"EventName":"A.B","EventCode":"0x2A,0x2B","UMask":"0x01","MSRIndex":"0x1a6",)"
      R"("MSRValue":"0x1","Unit":"cpu","ScaleUnit":"2x","Filter":"edge=1","Compat":"a|b"}]})";
  std::mt19937 random{2};
  int refused = 0;
  for (int round = 0; round < 400; round++) {
    std::string text = good;
    text[random() % text.size()] = "\"{}[],:0x(?\xff"[random() % 12];
    try {
      parse_events("a.b", tree.catalog("Made-1-1", tables.write("t.json", text)),
                   {.suggest = false});
    } catch (const Error&) {
      refused++;
    }
  }
  EXPECT_THAT(refused, AllOf(testing::Gt(100), testing::Lt(400)));
}

}  // namespace
}  // namespace libprof::test
