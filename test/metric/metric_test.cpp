#include <gmock/gmock.h>

#include <random>

#include <libprof/metric.hpp>

#include "libprof/config.hpp"
#include "test/support/machines.hpp"

namespace libprof::test {
namespace {

using testing::AllOf;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::StartsWith;

using Values = std::map<std::string, double>;

std::optional<double> evaluate(std::string_view text, const Values& values = {}) {
  return Formula{text}.evaluate([&](const std::string& name) {
    return values.contains(name) ? std::optional{values.at(name)} : std::nullopt;
  });
}

std::vector<std::optional<double>> counts_for(const EventList& events, const Values& by_name) {
  std::vector<std::optional<double>> counts;
  for (const Event& event : events)
    counts.push_back(by_name.contains(event.name()) ? std::optional{by_name.at(event.name())}
                                                    : std::nullopt);
  return counts;
}

// Over two seconds; -1 for a metric without a value.
Values results(const MetricPlan& plan, const Values& by_name) {
  const auto counts = counts_for(plan.events, by_name);
  Values all;
  for (const Metric& metric : plan.metrics)
    all[metric.name()] = metric.value({counts, 2}).value_or(-1);
  return all;
}

auto is(const char* name, double value) { return Pair(name, DoubleNear(value, 1e-9)); }

TEST(Formulas, FollowPerfsLanguage) {
  const std::pair<const char*, double> cases[] = {{"1 + 2 * 3 - 4 / 8", 6.5},
                                                  {"10 - 4 - 3", 3},
                                                  {"-2 * -(1 + .5e1)", 12},
                                                  {"7 % 4", 3},
                                                  {"min(a, 2) + MAX(a, 2)", 5},
                                                  {"d_ratio(1, 0) + d_ratio(1, 4)", 0.25},
                                                  {"1 if a > 5 else 2 if a > = 3 else 3", 2},
                                                  {"1 | 0 & 0", 1},
                                                  {"1 ^ 1", 0},
                                                  {"!a + (a <= 3)", 1},
                                                  {"1 + 1 < 3 & 2 > 1", 1},
                                                  {"gone if has_event(gone) else a", 3},
                                                  {"0 & gone", 0},
                                                  {"iffy\r\n+ a", 7}};
  for (const auto& [text, value] : cases)
    EXPECT_EQ(evaluate(text, {{"a", 3}, {"iffy", 4}}), value) << text;
  for (const char* text : {"1 / 0", "1 % 0", "gone + 1", "max(gone, 1)", "1 if gone else 2", "NaN"})
    EXPECT_EQ(evaluate(text), std::nullopt) << text;
  EXPECT_THAT(
      Formula{R"(cpu@event\=0x3c\,inv@k / task\-clock * #SMT_on - A.B:u / task\-clock)"}.names(),
      ElementsAre("cpu/event=0x3c,inv/k", "task-clock", "#SMT_on", "A.B:u"));
}

TEST(Formulas, MistakesHaveAColumnAndLimitsAreStated) {
  const std::pair<const char*, int> mistakes[] = {
      {"", 1},   {"a +", 4},    {"(a", 3},       {"a b", 3},   {"1 if a", 7},
      {"2x", 1}, {"min(1)", 6}, {"1+log(2)", 3}, {"a $ b", 3}, {"1e999", 1}};
  for (const auto& mistake : mistakes)
    EXPECT_THAT(error_of([&] { Formula{mistake.first}; }),
                StartsWith("column " + std::to_string(mistake.second) + " of the formula"))
        << mistake.first;
  for (const char opener : {'(', '-', '!'})
    EXPECT_THAT(error_of([&] { Formula{std::string(60000, opener)}; }), HasSubstr("128 deep"));
  EXPECT_THAT(error_of([] { Formula{std::string(70000, '1')}; }), HasSubstr("limit is 65536"));
  std::string sum = "0";
  for (int i = 0; i < 30000; i++) sum += "+1";
  EXPECT_EQ(evaluate(sum), 30000);
}

std::pair<std::string, double> random_formula(std::mt19937& random, int depth) {
  const int digit = static_cast<int>(random() % 10);
  if (depth == 0) return {std::to_string(digit), digit};
  const auto [a, x] = random_formula(random, depth - 1);
  const auto [b, y] = random_formula(random, depth - 1);
  if (digit < 3) return {"(" + a + " - " + b + " * 2 + 1)", x - y * 2 + 1};
  if (digit < 6) return {"(-" + a + " / 4 * " + b + ")", -x / 4 * y};
  if (digit < 8) return {"min(" + a + "," + b + ")", std::min(x, y)};
  return {"(" + a + " if " + a + " > " + b + " else " + b + ")", std::max(x, y)};
}

TEST(Formulas, AgreeWithTheCompilerAndSurviveDamage) {
  std::mt19937 random{5};
  for (int round = 0; round < 500; round++) {
    auto formula = random_formula(random, 3);
    std::string& text = formula.first;
    ASSERT_EQ(evaluate(text), formula.second) << text;
    text[random() % text.size()] = "(),\\@#e."[random() % 8];
    ASSERT_THAT(error_of([&] { evaluate(text); }),
                testing::AnyOf("nothing was thrown", StartsWith("column ")));
  }
}

class Metrics : public testing::Test {
 protected:
  void SetUp() override { tree.make_server(); }

  MetricPlan plan(std::string_view names, const MetricOptions& options = {}) const {
    return plan_metrics(names, tree.catalog(), options);
  }

  MadeSysfs tree;
};

TEST_F(Metrics, AreImpliedByEventsOfTheSameScope) {
  const EventList events = parse_events(
      "task-clock,faults,cycles,instructions,branches:u,branch-misses:u,cache-misses:k,cache-"
      "references,duration_time",
      tree.catalog());
  EXPECT_THAT(results({events, implied_metrics(events)}, {{"task-clock", 1e9},
                                                          {"faults", 50},
                                                          {"cycles", 3e9},
                                                          {"instructions", 6e9},
                                                          {"branches:u", 200},
                                                          {"branch-misses:u", 10},
                                                          {"cache-misses:k", 7}}),
              ElementsAre(is("CPUs_utilized", 0.5), is("GHz", 3), is("IPC", 2),
                          is("branch_frequency", 200e-6), is("branch_miss_rate", 5),
                          is("cache-misses:k_per_second", 7), is("cache-references_per_second", -1),
                          is("page_faults_per_second", 50)));
}

TEST_F(Metrics, RatesHavePerfsNamesAndUnits) {
  std::vector<std::string> shown;
  for (const Metric& metric :
       implied_metrics(parse_events("cs,migrations,faults:u,branches,cpu-clock", tree.catalog())))
    shown.push_back(metric.unit() + "  " + metric.name());
  EXPECT_THAT(shown, ElementsAre("cs/sec  cs_per_second", "migrations/sec  migrations_per_second",
                                 "faults/sec  page_faults_per_second", "M/sec  branch_frequency",
                                 "CPUs  CPUs_utilized"));
}

TEST_F(Metrics, ShareGroupsThatFitThePmu) {
  EXPECT_EQ(plan("ipc, GHz,branch_miss_rate,l1d_miss_rate,CPI").events.to_string(),
            "{instructions,cycles,branch-misses,branches}:W,task-clock,{L1-dcache-load-misses,L1-"
            "dcache-loads}:W");
  EXPECT_EQ(plan("x=r1+r2+r3+cas_count_read", {.counters = 2}).events.to_string(),
            "{r1,r2}:W,r3,cas_count_read");
  EXPECT_EQ(plan("IPC", {.group = false}).events.to_string(), "instructions,cycles");
  const MetricPlan given =
      plan("IPC", {.events = parse_events("cs,{cpu-cycles,instructions}", tree.catalog())});
  EXPECT_EQ(given.events.size(), 3);
  EXPECT_THAT(given.metrics[0].events(), ElementsAre(2, 1));
}

TEST_F(Metrics, UsersOwnReferToOthersAndToTheMachine) {
  const MetricPlan own = plan(
      R"(twice=max(IPC, 0) * 2, cycles=cycles / duration_time, u=user_time, )"
      R"(shape=#num_packages * 100 + #NUM_CORES * 10 + source_count(cas_count_read) if #smt_on else gone)");
  EXPECT_EQ(own.events.size(), 3);
  // Within these formulas "cycles" is the user's metric, but for its own.
  EXPECT_THAT(results(own, {{"instructions", 30}, {"cycles", 10}, {"user_time", 5e8}}),
              ElementsAre(is("cycles", 5), is("shape", 244), is("twice", 12), is("u", 0.5)));
  EXPECT_THAT(results(plan("k=#smt_on + #mine", {.constants = {{"smt_on", 0}, {"mine", 7}}}), {}),
              ElementsAre(is("k", 7)));
}

TEST_F(Metrics, MistakesNameTheMetric) {
  const std::pair<const char*, const char*> mistakes[] = {
      {"ipk", "did you mean 'IPC'"},
      {" , ", "no metric is named"},
      {"a=b,b=a", "'a' is defined in terms of itself"},
      {"a=1,A=2", "defined twice"},
      {"a=b,b=1 +", "the metric 'a', through 'b': column 4"},
      {"a=page-faults", "no event or metric 'page'"},
      {"a=cycles:R", "retire latencies"},
      {"a=#what", "constant '#what'"}};
  for (const auto& mistake : mistakes)
    EXPECT_THAT(error_of([&] { plan(mistake.first); }), HasSubstr(mistake.second));
  std::string chain = "m0=1";
  for (int i = 1; i <= 100; i++) {
    const std::string last = "m" + std::to_string(i - 1);
    chain += ",m" + std::to_string(i) + "=" + last + "+" + last;
    if (i == 60) {
      EXPECT_EQ(results(plan(chain), {})["m60"], 0x1p60);
    }
  }
  EXPECT_THAT(error_of([&] { plan(chain); }), HasSubstr("64 deep"));
  std::string wide = "w=0";
  for (int i = 0; i < 30000; i++) wide += "+1";
  for (int i = 0; i < 20; i++) wide += ",w" + std::to_string(i) + "=w";
  EXPECT_THAT(error_of([&] { plan(wide); }), HasSubstr("limit of 1000000 operations"));
  EXPECT_THAT(error_of([] { plan_metrics("TopdownL1", PmuCatalog::from_descriptions({})); }),
              HasSubstr("needs a hardware PMU"));
}

TEST_F(Metrics, AGroupSaysWhatItLeftOut) {
  const MetricPlan some =
      plan("g", {.definitions = {{.name = "a", .expression = "cs", .groups = {"G"}},
                                 {.name = "b", .expression = "gone", .groups = {"G"}}}});
  EXPECT_EQ(some.metrics.size(), 1);
  EXPECT_THAT(some.warnings, ElementsAre(AllOf(HasSubstr("'b'"), HasSubstr("'gone'"))));
}

TEST_F(Metrics, TopDownIsLedBySlots) {
  const MetricPlan top = plan("TopdownL1");
  EXPECT_EQ(top.events.to_string(),
            "{slots,topdown-be-bound,topdown-retiring,topdown-bad-spec,topdown-fe-bound}");
  const Values counts = {{"topdown-retiring", 40},
                         {"topdown-bad-spec", 10},
                         {"topdown-fe-bound", 20},
                         {"topdown-be-bound", 130}};
  EXPECT_THAT(results(top, counts),
              ElementsAre(is("tma_backend_bound", 65), is("tma_bad_speculation", 5),
                          is("tma_frontend_bound", 10), is("tma_retiring", 20)));
  EXPECT_EQ(top.metrics[0].passes_threshold({counts_for(top.events, counts)}), true);
  EXPECT_EQ(top.metrics[1].passes_threshold({counts_for(top.events, counts)}), false);

  const MadeSysfs hybrid;
  hybrid.make_hybrid();
  const MetricPlan both = plan_metrics("tma_retiring", hybrid.catalog());
  ASSERT_EQ(both.metrics.size(), 2);
  for (const Metric& metric : both.metrics)
    for (const size_t index : metric.events())
      EXPECT_THAT(both.events[index].name(), StartsWith(metric.definition().pmu + "/"));
  EXPECT_EQ(both.events.size(), 9);
}

TEST_F(Metrics, EverySapphireRapidsMetricParses) {
  const std::string tables = public_data("events/intel");
  REQUIRE(!tables.empty() && LIBPROF_HAVE_EVENT_TABLES, "needs Intel's tables and nlohmann-json");
  for (const std::string& file : {tables + "/SPR/metrics/sapphirerapids_metrics.json",
                                  tables + "/SPR/metrics/perf/sapphirerapids_metrics_perf.json"}) {
    const PmuCatalog pmus = tree.catalog("GenuineIntel-6-8F", file);
    size_t in_file = 0;
    for (const std::string& word : words_of(contents_of(file)))
      in_file += word == "\"MetricName\":";
    EXPECT_EQ(pmus.table_metrics().size(), in_file);
    for (const MetricDefinition& metric : pmus.table_metrics())
      for (const std::string& formula :
           {metric.expression, metric.threshold.empty() ? "0" : metric.threshold})
        EXPECT_EQ(error_of([&] { Formula{formula}; }), "nothing was thrown") << metric.name;
  }

  // Those that need only the core PMU also find their events.
  const PmuCatalog pmus = tree.catalog("GenuineIntel-6-8F", tables);
  std::string names;
  for (const MetricDefinition& metric : pmus.table_metrics())
    if (metric.expression.find("UNC_") == std::string::npos &&
        metric.expression.find("power@") == std::string::npos)
      names += metric.name + ",";
  const MetricPlan all = plan_metrics(names, pmus);
  EXPECT_GT(all.metrics.size(), 240);
  for (const EventGroup& group : all.events.groups())
    EXPECT_TRUE(group.events.size() <= 4 || group.events[0].name() == "slots");
  EXPECT_THAT(results(plan_metrics("tma_retiring", pmus), {{"topdown-retiring", 25},
                                                           {"topdown-bad-spec", 25},
                                                           {"topdown-fe-bound", 20},
                                                           {"topdown-be-bound", 30}}),
              ElementsAre(is("tma_retiring", 25)));
}

}  // namespace
}  // namespace libprof::test
