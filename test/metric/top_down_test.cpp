// The built-in top-down formulas and the vendors' tables, over counts that are given.

#include <gmock/gmock.h>

#include <cmath>

#include <libprof/metric.hpp>

#include "libprof/config.hpp"
#include "test/support/machines.hpp"

namespace libprof::test {
namespace {

using testing::HasSubstr;

/// The counts of events by their `config`, so that a test also checks what a name encodes to.
using CountsByCode = std::map<uint64_t, double>;
using Shares = std::map<std::string, double>;

/// The metrics' values over two seconds, by name; -1 for one without a value.
Shares values_of(std::string_view names, const PmuCatalog& pmus, const CountsByCode& by_code) {
  const MetricPlan plan = plan_metrics(names, pmus);
  std::vector<std::optional<double>> counts;
  for (const Event& event : plan.events) {
    const auto found = by_code.find(event.attr().config);
    counts.push_back(found == by_code.end() ? std::nullopt : std::optional{found->second});
  }
  Shares values;
  for (const Metric& metric : plan.metrics)
    values[metric.name()] = std::round(metric.value({counts, 2}).value_or(-1) * 1e6) / 1e6;
  return values;
}

Shares level_1(double retiring, double bad, double frontend, double backend) {
  return {{"tma_retiring", retiring},
          {"tma_bad_speculation", bad},
          {"tma_frontend_bound", frontend},
          {"tma_backend_bound", backend}};
}

/// The first half of each of level 1's shares, and then the second.
Shares level_2(double heavy, double light, double mispredicts, double clears, double latency,
               double bandwidth, double memory, double core) {
  return {{"tma_heavy_operations", heavy},
          {"tma_light_operations", light},
          {"tma_branch_mispredicts", mispredicts},
          {"tma_machine_clears", clears},
          {"tma_fetch_latency", latency},
          {"tma_fetch_bandwidth", bandwidth},
          {"tma_memory_bound", memory},
          {"tma_core_bound", core}};
}

class TopDown : public testing::Test {
 protected:
  void make_x86(const std::string& files = {}) const {
    tree.add_pmu("cpu", 4,
                 "format/event=config:0-7,32-35 format/umask=config:8-15 format/any=config:21 "
                 "format/cmask=config:24-31 " +
                     files);
  }

  void make_broadwell(const std::string& any, const std::string& scale) const {
    make_x86("events/topdown-total-slots=event=0x3c,umask=0x0" + any +
             " events/topdown-recovery-bubbles=event=0xd,umask=0x3,cmask=1" + any +
             " events/topdown-total-slots.scale=" + scale +
             " events/topdown-recovery-bubbles.scale=" + scale +
             " events/topdown-slots-issued=event=0xe,umask=0x1"
             " events/topdown-slots-retired=event=0xc2,umask=0x2"
             " events/topdown-fetch-bubbles=event=0x9c,umask=0x1");
  }

  void make_arm(const std::string& name, unsigned type, int cpu, const std::string& midr) const {
    tree.add_pmu(name, type,
                 "cpus=" + std::to_string(cpu) +
                     " format/event=config:0-15 caps/slots=0x00000005 events/cpu_cycles=event=0x11"
                     " events/br_mis_pred=event=0x10 events/op_retired=event=0x3a"
                     " events/op_spec=event=0x3b events/stall_slot_backend=event=0x3d"
                     " events/stall_slot_frontend=event=0x3e events/stall_slot=event=0x3f");
    tree.write("devices/system/cpu/cpu" + std::to_string(cpu) + "/regs/identification/midr_el1",
               midr);
  }

  MadeSysfs tree;
};

const CountsByCode broadwell_work = {{0x2c2, 120}, {0x10e, 144}, {0x100030d, 4}, {0x19c, 80}};

CountsByCode with(CountsByCode counts, const CountsByCode& more) {
  for (const auto& [code, count] : more) counts[code] = count;
  return counts;
}

TEST_F(TopDown, BeforeIceLakeWithoutSmt) {
  make_broadwell("", "4");
  EXPECT_EQ(values_of("TopdownL1", tree.catalog(), with(broadwell_work, {{0x3c, 100}})),
            level_1(30, 10, 20, 40));
}

TEST_F(TopDown, BeforeIceLakeAThreadHasHalfTheSlotsWhileItsSiblingRuns) {
  make_broadwell(",any=1", "2");
  // 400 slots each: alone for 100 cycles, sharing for 200, and alone for 40 of 160.
  for (const CountsByCode& clocks : {CountsByCode{{0x3c, 100}, {0x13c, 4}, {0x23c, 4}},
                                     CountsByCode{{0x3c, 200}, {0x13c, 8}, {0x23c, 0}},
                                     CountsByCode{{0x3c, 160}, {0x13c, 8}, {0x23c, 2}}})
    EXPECT_EQ(values_of("TopdownL1", tree.catalog(), with(broadwell_work, clocks)),
              level_1(30, 10, 20, 40));
}

TEST_F(TopDown, IntelsTablesDoNotCountTheSiblingEither) {
  REQUIRE(LIBPROF_HAVE_EVENT_TABLES, "built without nlohmann-json");
  make_x86(
      "events/cpu_clk_unhalted.thread=event=0x3c events/cpu_clk_unhalted.ref_xclk=config=0x13c "
      "events/cpu_clk_unhalted.one_thread_active=config=0x23c");
  const std::string table = tree.write("t.json", R"({"Metrics":[{"MetricName":"core_clks",
      "Formula":"a / 2","Events":[{"Name":"CPU_CLK_UNHALTED.THREAD_ANY","Alias":"a"}]}]})");
  EXPECT_EQ(values_of("core_clks", tree.catalog("Made-1-1", table),
                      {{0x3c, 160}, {0x13c, 8}, {0x23c, 2}})["core_clks"],
            100);
}

TEST_F(TopDown, SapphireRapidsHasLevel2WithoutATable) {
  tree.make_server();
  const CountsByCode counts = {{0x8000, 60}, {0x8100, 20}, {0x8200, 40}, {0x8300, 80},
                               {0x8400, 10}, {0x8500, 14}, {0x8600, 24}, {0x8700, 50}};
  EXPECT_EQ(values_of("TopdownL2", tree.catalog(), counts), level_2(5, 25, 7, 3, 12, 8, 25, 15));
  EXPECT_EQ(plan_metrics("TopdownL1,TopdownL2", tree.catalog()).events.groups().size(), 1);
  EXPECT_EQ(values_of("tma_backend_bound_group", tree.catalog(), counts).size(), 2);
}

TEST_F(TopDown, AGuestWithoutSlotsUsesGeneralCounters) {
  make_x86();
  const CountsByCode counts = {{0x1a4, 600}, {0x2c2, 180}, {0x19c, 120},    {0x2a4, 240},
                               {0x1c2, 30},  {0x8a4, 42},  {0x600019c, 12}, {0x10a4, 150}};
  const std::string tables = LIBPROF_HAVE_EVENT_TABLES ? public_data("events/intel") : "";
  const PmuCatalog pmus = tree.catalog("GenuineIntel-6-8F-8", tables);
  EXPECT_EQ(values_of("TopdownL1", pmus, counts), level_1(30, 10, 20, 40));
  EXPECT_EQ(values_of("TopdownL2", pmus, counts), level_2(5, 25, 7, 3, 12, 8, 25, 15));
  // The hypervisor filters one event.
  EXPECT_EQ(values_of("TopdownL1", pmus, with(counts, {{0x2a4, 0}})), level_1(30, -1, 20, -1));
  EXPECT_THAT(error_of([&] { plan_metrics("TopdownL1", tree.catalog("GenuineIntel-6-97-2")); }),
              HasSubstr("hypervisor hides them"));
}

TEST_F(TopDown, ZenHasAFifthShareAndLevel2) {
  make_x86();
  for (const auto& [id, width] :
       {std::pair{"AuthenticAMD-25-11-1", 6U}, {"AuthenticAMD-26-2-1", 8U}}) {
    const CountsByCode counts = {{0x76, 2400 / width},
                                 {0xc1, 720},
                                 {0x7aa, 960},
                                 {0x1000001a0, 480},
                                 {0x100001ea0, 600},
                                 {0x1000060a0, 360},
                                 {0x1000000c2, 120},
                                 {0xc3, 7},
                                 {width == 6 ? 0x96 : 0x19f, 3},
                                 {0x1000001a0 | width << 24, 288 / width},
                                 {0xa2d6, 4},
                                 {0x2d6, 5}};
    Shares first = level_1(30, 10, 20, 25);
    first["tma_smt_contention"] = 15;
    EXPECT_EQ(values_of("TopdownL1", tree.catalog(id), counts), first) << id;
    EXPECT_EQ(values_of("TopdownL2", tree.catalog(id), counts), level_2(5, 25, 7, 3, 12, 8, 20, 5));
  }
  EXPECT_THAT(error_of([&] { plan_metrics("TopdownL1", tree.catalog("AuthenticAMD-25-1-1")); }),
              HasSubstr("this CPU has none"));
}

const CountsByCode arm_work = {{0x11, 100}, {0x3a, 30},  {0x3b, 40}, {0x3f, 300},
                               {0x3e, 100}, {0x3d, 200}, {0x10, 1}};
const CountsByCode early_n2_work = with(arm_work, {{0x3f, 400}, {0x3e, 200}});

TEST_F(TopDown, ArmCoresAreCorrectedByTheirMidr) {
  const auto on = [&](const char* midr, const CountsByCode& counts) {
    make_arm("armv8_pmuv3_0", 8, 0, midr);
    return values_of("TopdownL1", tree.catalog(""), counts);
  };
  EXPECT_EQ(on("0x00000000410fd490", early_n2_work), level_1(30, 14, 19, 37));
  EXPECT_EQ(on("0x00000000410fd492", early_n2_work), level_1(30, 14, 19, 37));
  EXPECT_EQ(on("0x00000000410fd493", arm_work), level_1(30, 14, 19, 37));
  EXPECT_EQ(on("0x00000000411fd490", arm_work), level_1(30, 14, 19, 37));
  EXPECT_EQ(on("0x00000000410fd4f1", arm_work), level_1(30, 14, 19, 37));
  EXPECT_EQ(on("0x00000000411fd401", arm_work), level_1(30, 14, 16, 40));
  EXPECT_EQ(on("0x00000000410fd810", arm_work), level_1(30, 10, 20, 40));
}

class VendorTables : public TopDown {
 protected:
  void SetUp() override { REQUIRE(LIBPROF_HAVE_EVENT_TABLES, "built without nlohmann-json"); }
};

TEST_F(VendorTables, ArmsFormulasAgreeWithTheBuiltInOnesAtEachRevision) {
  const std::string tables = public_data("events");
  REQUIRE(!public_data("events/arm").empty(), "needs Arm's tables");
  for (const std::string revision : {"0", "2", "3", "4"}) {
    make_arm("armv8_pmuv3_0", 8, 0, "0x00000000410fd49" + revision);
    const PmuCatalog pmus = tree.catalog("", tables);
    const CountsByCode& counts = revision < "3" ? early_n2_work : arm_work;
    Shares arms;
    for (const auto& [name, value] : values_of("Topdown_L1", pmus, counts))
      arms["tma_" + name] = value;
    EXPECT_EQ(arms, values_of("TopdownL1", pmus, counts)) << revision;
    EXPECT_EQ(pmus.table_files().size(), 2);
    EXPECT_EQ(pmus.table_metrics().size(), 36);
    for (const MetricDefinition& metric : pmus.table_metrics())
      EXPECT_EQ(plan_metrics(metric.name, pmus).metrics.size(), 1);
  }
}

TEST_F(VendorTables, EachKindOfArmCoreGetsItsOwn) {
  make_arm("armv9_big", 8, 0, "0x00000000410fd490");
  make_arm("armv9_little", 9, 1, "0x00000000410fd460");
  const ScratchFolder tables;
  tables.write("telemetry/data/pmu/cpu/line/big.json", R"({
      "product_configuration":{"implementer":"0x41","part_num":"0xD49"},
      "events":{"REFILL":{"code":"0x0017","title":"Refills"}},
      "metrics":{"refills":{"formula":"REFILL / CPU_CYCLES * 100","units":"percent of cycles"}},
      "groups":{"function":{"Cache":{"events":["REFILL"]}},
                "metrics":{"Caches":{"metrics":["refills"]}}}})");
  tables.write("data/pmu/little.json",
               R"({"cpuid":"0x41d46","events":[{"name":"REFILL","code":24},{"code":25}]})");
  const PmuCatalog pmus = tree.catalog("", tables.path());
  EXPECT_EQ(pmus.find("armv9_big")->event("refill")->topic, "cache");
  EXPECT_EQ(pmus.find("armv9_little")->event("refill")->terms, "event=0x18");
  EXPECT_EQ(values_of("Caches", pmus, {{0x17, 5}, {0x11, 50}}), (Shares{{"refills", 10}}));
  for (const Event& event : plan_metrics("refills", pmus).events)
    EXPECT_THAT(event.name(), testing::StartsWith("armv9_big/"));

  const std::string bad = tables.write("bad.json", R"({"events":{"A":{"code":"x"}}})");
  EXPECT_THAT(error_of([&] { parse_events("a", tree.catalog("", bad)); }),
              HasSubstr(bad + " is malformed: the code of 'A'"));
}

TEST_F(VendorTables, AmdsAreChosenByTheModelAndTakeCountsForRates) {
  make_x86();
  tree.add_pmu("amd_df", 12, "cpumask=0 format/event=config:0-7");
  const ScratchFolder tables;
  tables.write("events/genoa.txt",
               "\xef\xbb\xbf# cpu/event=1,name='Ops'/\r\n\r\n cpu/event=0xc1,name='Ops'/,\r\n"
               "cpu/event=0xc1,name='ops:k'/k,\r\ninstructions;\r\ndf/event=0x1f,name='beats'/;");
  tables.write("metrics/genoa.json", R"json([
      {"name":"Pipe - 4k+ Ops (%)","expression":"100 * [Ops] / [cpu-cycles]"},
      {"name":"Ops txn","expression":"[Ops] / [TXN]"},
      {"name":"Bandwidth (MB/sec)","expression":"64 * [beats] / 1000000"}])json");
  EXPECT_EQ(values_of("pipe,bandwidth", tree.catalog("AuthenticAMD-25-11-1", tables.path()),
                      {{0xc1, 30}, {PERF_COUNT_HW_CPU_CYCLES, 60}, {0x1f, 1e6}}),
            (Shares{{"pipe_4k_plus_ops", 50}, {"bandwidth", 32}}));
  const PmuCatalog desktop = tree.catalog("AuthenticAMD-25-61-2", tables.path());
  EXPECT_TRUE(desktop.find("cpu")->event("ops"));
  EXPECT_FALSE(desktop.find("amd_df")->event("beats"));
  EXPECT_TRUE(tree.catalog("AuthenticAMD-25-1-1", tables.path()).table_files().empty());

  const std::string bad = tables.write("bad.txt", "cpu/event=1,name='a");
  EXPECT_THAT(error_of([&] { parse_events("a", tree.catalog("", bad)); }),
              HasSubstr(bad + " is malformed: the line"));
}

TEST_F(VendorTables, EveryAmdMetricFindsItsEvents) {
  const std::string tables = public_data("events/amd");
  REQUIRE(!tables.empty(), "needs the tables for AMD");
  make_x86();
  tree.add_pmu("msr", 10, "format/event=config:0-63 events/tsc=event=0");
  tree.add_pmu("power", 11, "cpumask=0 format/event=config:0-7 events/energy-pkg=event=2");
  tree.add_pmu("amd_df", 12,
               "cpumask=0 format/event=config:0-7,32-37 format/umask=config:8-15,24-27");
  tree.add_pmu("amd_l3", 13,
               "cpumask=0 format/event=config:0-7 format/umask=config:8-15 "
               "format/enallslices=config:46 format/enallcores=config:47 "
               "format/sliceid=config:48-50 format/threadmask=config:56-57");
  for (const char* id : {"AuthenticAMD-25-11-1", "AuthenticAMD-26-2-1"}) {
    const PmuCatalog pmus = tree.catalog(id, tables);
    std::string names;
    for (const MetricDefinition& metric : pmus.table_metrics()) names += metric.name + ",";
    const MetricPlan plan = plan_metrics(names, pmus, {.constants = {{"system_tsc_freq", 2e9}}});
    EXPECT_EQ(plan.metrics.size(), pmus.table_metrics().size());
    EXPECT_GT(plan.metrics.size(), 70);
  }
}

}  // namespace
}  // namespace libprof::test
