#include <gmock/gmock.h>
#include <unistd.h>

#include <random>

#include <libprof/counters.hpp>
#include <libprof/event.hpp>

#include "test/support/machines.hpp"
#include "test/support/process.hpp"

namespace libprof::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

std::string names_of(const EventList& events) {
  std::string names;
  for (const Event& event : events) names += (names.empty() ? "" : " ") + event.name();
  return names;
}

// All but the name that must survive printing and parsing.
std::string meaning_of(const Event& event) {
  std::string text = event.unit();
  for (const Encoding& encoding : event.encodings())
    text += encoding.pmu.name() + encoding.cpus.to_string() + to_string(encoding.attr) + "\n";
  return text;
}

class Events : public testing::Test {
 protected:
  static void SetUpTestSuite() {
    server = std::make_unique<MadeSysfs>();
    hybrid = std::make_unique<MadeSysfs>();
    server->make_server();
    hybrid->make_hybrid();
    server->write("tracing/events/sched/sched_switch/id", "300\n");
    server->write("tracing/events/sched/sched_wakeup/id", "301\n");
    server->write("tracing/events/sched/enable", "0\n");
    server->write("tracing/events/probe/up/id", "302\n");
  }

  static void TearDownTestSuite() { server = hybrid = nullptr; }

  EventList parse(std::string_view text) const { return parse_events(text, pmus, options); }
  Event one(std::string_view text) const { return parse(text)[0]; }
  std::string error(std::string_view text) const {
    return error_of([&] { parse(text); });
  }

  static inline std::shared_ptr<MadeSysfs> server;
  static inline std::shared_ptr<MadeSysfs> hybrid;
  PmuCatalog pmus = server->catalog();
  ParseOptions options{.tracefs = *server / "tracing"};
};

TEST_F(Events, KeepTheirNamesAndGroups) {
  const EventList events = parse(" {Cycles , cpu/event=0x3c/u}:S,cs,\r\n io{faults,r1a8}:W ");
  EXPECT_EQ(names_of(events), "Cycles cpu/event=0x3c/u cs faults r1a8");
  ASSERT_EQ(events.groups().size(), 3);
  EXPECT_TRUE(events.groups()[0].forced && !events.groups()[0].weak && !events.groups()[1].forced);
  EXPECT_TRUE(events.groups()[2].weak && events.groups()[2].name == "io");
  EXPECT_TRUE(events[1].modifiers().sample_read && events[1].modifiers().privilege_chosen);
  EXPECT_FALSE(events[0].modifiers().privilege_chosen);

  EventList twice = events;
  twice.append(twice);
  EXPECT_EQ(twice.size(), 10);
  EXPECT_EQ(twice.groups()[5].first, 8);
}

TEST_F(Events, AUsersTermReplacesTheNamedEvents) {
  EXPECT_EQ(one("cpu/mem-loads,ldlat=30/").attr().config1, 30);
  EXPECT_EQ(one("cpu/ldlat=30,MEM-LOADS/").attr().config1, 30);
  EXPECT_EQ(one("mem-loads/umask=2/").attr().config, 0x2cd);
}

TEST_F(Events, SamplingTermsStayOutOfTheAttr) {
  const Event event = one(
      "cycles/"
      "period=9,freq=99,call-graph='dwarf,100',stack-size=4096,max-stack=5,time=0,no-inherit,"
      "overwrite,nr=3,percore,branch_type=any_call,aux-output,aux-action=pause,aux-sample-size=8,"
      "ratio-to-prev=0.5,@sink=x,metric-id=m,name='a,b:c=1/2'/");
  const EventTerms expected{.frequency = 99,
                            .call_graph = CallGraph{CallGraph::Mode::dwarf, 104},
                            .stack_size = 4096,
                            .max_stack = 5,
                            .branch_filter = PERF_SAMPLE_BRANCH_ANY_CALL,
                            .time = false,
                            .inherit = false,
                            .overwrite = true,
                            .max_events = 3,
                            .percore = true,
                            .aux_output = true,
                            .aux_action = "pause",
                            .aux_sample_size = 8,
                            .ratio_to_prev = 0.5,
                            .driver_config = {"sink=x"},
                            .metric_id = "m"};
  EXPECT_TRUE(event.terms() == expected);
  EXPECT_EQ(event.name(), "a,b:c=1/2");
  EXPECT_EQ(meaning_of(event), meaning_of(one("cycles")));
  EXPECT_EQ(one("cs/cpu=0,cpu=2-3/").encodings()[0].cpus.to_string(), "0,2-3");
  EXPECT_EQ(one("msr/tsc,cpu=hv/").encodings()[0].cpus.to_string(), "0");
}

TEST_F(Events, UncoreBoxesMergeOrNot) {
  for (const char* text :
       {"uncore_imc/cas_count_read/", "*imc*/cas_count_read/", "cas_count_read"}) {
    const Event event = one(text);
    ASSERT_EQ(event.encodings().size(), 2) << text;
    EXPECT_EQ(event.encodings()[1].attr->type, 121);
    EXPECT_EQ(event.encodings()[1].cpus.to_string(), "0,4");
    EXPECT_TRUE(event.unit() == "MiB" && event.scale() == 0x1p-14);
  }
  options.merge = false;
  EXPECT_EQ(names_of(parse("cas_count_read")),
            "uncore_imc_2/cas_count_read/ uncore_imc_10/cas_count_read/");
  EXPECT_EQ(names_of(parse("imc/event=1,name=x/")), "x [uncore_imc_2] x [uncore_imc_10]");
}

TEST_F(Events, ParametersAndTheNewerConfigFields) {
  const Event event = one("hv/ticks,core=3,far=0xf/");
  const Attr& attr = event.encodings()[0].attr;
  EXPECT_TRUE(attr->config == 0x10 && attr.config(3) == 3 && attr.config(4) == uint64_t{0xf} << 60);
  EXPECT_EQ(attr->size, 144);
  EXPECT_TRUE(event.per_package() && event.snapshot());
  EXPECT_THAT(error("hv/ticks/"), HasSubstr("needs a value for 'core'"));
}

TEST_F(Events, ExpandOverHybridCores) {
  pmus = hybrid->catalog();
  const auto codes = [&](std::string_view text) {
    std::string all;
    const Event event = one(text);
    for (const Encoding& each : event.encodings())
      all += (testing::Message() << each.attr->type << ":" << std::hex << each.attr->config << "@"
                                 << each.cpus.to_string() << " ")
                 .GetString();
    return all;
  };
  // As in the recordings of a real Alder Lake, the PMU's type is the upper half of config.
  EXPECT_EQ(codes("branches"), "0:400000004@0-3 0:a00000004@4-7 ");
  EXPECT_EQ(codes("instructions"), "4:c0@0-3 10:c0@4-7 ");
  EXPECT_EQ(codes("LLC-load-misses"), "3:400010002@0-3 3:a00010002@4-7 ");
  EXPECT_EQ(codes("cpu_atom/cycles/"), "0:a00000000@4-7 ");
  EXPECT_EQ(codes("r1a8"), "4:1a8@0-3 10:1a8@4-7 ");
  EXPECT_EQ(codes("mem-loads"), "4:1cd@0-3 10:5d0@4-7 ");
  EXPECT_EQ(codes("cycles/cpu=5/"), "0:a00000000@5 ");
  EXPECT_EQ(names_of(one("cycles:u").unmerged()), "cpu_core/cycles/u cpu_atom/cycles/u");
  EXPECT_THAT(error("cpu_atom/cycles,cpu=0/"), HasSubstr("serves none of the CPUs 0"));
  EXPECT_THAT(error("cpu/event=1/"), HasSubstr("cpu_core"));
}

TEST_F(Events, TopDownEventsFollowSlots) {
  EXPECT_EQ(parse("cs,topdown-retiring:u,cycles,topdown-be-bound:u").to_string(),
            "cs,{slots:u,topdown-retiring:u,topdown-be-bound:u},cycles");
  EXPECT_EQ(parse("{topdown-retiring,cycles,slots}").to_string(),
            "{slots,topdown-retiring,cycles}");
  EXPECT_EQ(parse("slots,topdown-retiring:X").to_string(), "slots,topdown-retiring:X");
  EXPECT_EQ(parse("topdown-retiring:D").to_string(), "{slots:D,topdown-retiring}");
  pmus = hybrid->catalog();
  EXPECT_EQ(parse("cpu_atom/topdown-retiring/").size(), 1);
}

TEST_F(Events, TracepointsAndTheirGlobs) {
  EXPECT_EQ(names_of(parse("SCHED:sched_*:u,probe:up,*:*wake*/period=2/")),
            "sched:sched_switch:u sched:sched_wakeup:u probe:up sched:sched_wakeup/period=2/");
  EXPECT_EQ(one("sched:sched_wakeup").attr().config, 301);
  EXPECT_EQ(parse("{sched:*}").groups()[0].events.size(), 2);
  EXPECT_THAT(error("sched:sched_swtch"), HasSubstr("did you mean 'sched:sched_switch'"));
}

TEST_F(Events, ThisKernelsTracepointsAreFoundOrExplained) {
  REQUIRE(geteuid() == 0, "tracefs is for root");
  const std::string mounts = contents_of("/proc/self/mounts");
  const std::string problem = error_of([] { parse_events("sched:sched_switch"); });
  REQUIRE(problem.find("tracefs") == std::string::npos, problem);
  EXPECT_NE(parse_events("sched:sched_switch")[0].attr().config, 0);
  if (mounts.find("tracefs") != std::string::npos) return;
  as_nobody([] {
    EXPECT_THAT(error_of([] { parse_events("sched:sched_switch"); }), HasSubstr("run as root"));
    EXPECT_THAT(error_of([] { parse_events("cycels:u"); }), HasSubstr("did you mean 'cycles'"));
  });
}

TEST_F(Events, ToolEventsAndResolvers) {
  const EventList times = parse("duration_time,USER_TIME:u,tool/system_time/");
  EXPECT_TRUE(times[0].tool() == ToolEvent::duration_time &&
              times[1].tool() == ToolEvent::user_time &&
              times[2].tool() == ToolEvent::system_time && times[0].encodings().empty());
  options.resolvers.push_back({"UProbe", [&](std::string_view text) {
                                 return std::vector{one("cs").renamed(std::string{text})};
                               }});
  const EventList events = parse("{uprobe:./app:parse,faults}:u");
  EXPECT_EQ(names_of(events), "./app:parse faults");
  EXPECT_TRUE(events[0].attr().exclude_kernel);
}

TEST_F(Events, UserOnlyVariantsAreNamedAsInPerf) {
  EventList variants;
  for (const Event& event :
       parse("cycles,cycles:p,cpu/event=1/,sched:sched_switch,cs/name=x/,cs:uk,user_time"))
    variants.append(event.user_only());
  EXPECT_EQ(names_of(variants),
            "cycles:u cycles:pu cpu/event=1/u sched:sched_switch:u x:u cs:u user_time");
  EXPECT_EQ(meaning_of(variants[1]), meaning_of(one("cycles:up")));
}

TEST_F(Events, ComeFromTheUsersOwnAttr) {
  for (const char* text : {"cycles", "page-faults:u", "dTLB-load-misses:kpp", "mem:0x1000:w"})
    EXPECT_EQ(Event{one(text).encodings()[0].attr}.name(), text);
  const Attr attr = one("cpu/mem-loads/u").encodings()[0].attr;
  EXPECT_EQ(Event{attr}.name(), "raw 0x1cd:u");
  EXPECT_EQ(Event(attr, "mine").name(), "mine");
  EXPECT_EQ(Event(one("cas_count_read").attr(), pmus).encodings()[0].pmu.name(), "uncore_imc_2");
}

TEST_F(Events, MistakesHaveAColumnAndACaret) {
  EXPECT_EQ(error("cs,cycels:u"),
            "column 4 of the event string: unknown event 'cycels'; did you mean 'cycles'?\n"
            "  cs,cycels:u\n"
            "     ^");
  const std::tuple<const char*, int, const char*> mistakes[] = {
      {"", 1, "expected an event"},
      {"cs,", 4, "expected an event"},
      {"cs cycles", 4, "expected a comma"},
      {"{cs,faults", 11, "close the group"},
      {"cs}", 3, "closes no group"},
      {"{cs,{faults}}", 5, "do not nest"},
      {"cycles:ux", 9, "'x' is not a modifier"},
      {"cycles:uu", 9, "twice"},
      {"{cycles:pp}:pp", 13, "highest precision"},
      {"cycles:u:k", 8, "last and together"},
      {"cpu/event=1", 12, "close the terms"},
      {"cpu/event=256/", 11, "maximum is 255"},
      {"cpu/event=0x10000000000000000/", 11, "64 bits"},
      {"cpu/umsk=1/", 5, "did you mean 'umask'"},
      {"cpu/mem-load/", 5, "did you mean 'mem-loads'"},
      {"cpu/slots,mem-loads/", 11, "second event"},
      {"cpu/name='x/", 10, "never closed"},
      {"cs/call-graph=up/", 15, "not a call-graph mode"},
      {"cs/cpu=9-1/", 8, "9-1"},
      {"imc", 1, "It is a PMU"},
      {"iTLB-stores", 1, "unknown event"},
      {"mem:x", 5, "expected an address"},
      {"mem:0x10:rr", 10, "kind of access"},
      {"user_time/edge/", 11, "takes no term"},
      {"\x1b[2J", 1, "'\\x1b[2J'"}};
  for (const auto& [text, column, problem] : mistakes)
    EXPECT_THAT(error(text),
                AllOf(StartsWith("column " + std::to_string(column) + " of"), HasSubstr(problem)));
  EXPECT_THAT(error(std::string(300000, 'x')), HasSubstr("the limit is 262144"));
  EXPECT_LT(error(std::string(200000, 'x')).size(), 1000);
  std::string terms = "cpu/edge";
  for (int i = 0; i < 256; i++) terms += ",inv";
  EXPECT_THAT(error(terms + "/"), HasSubstr("limit of 256 terms"));
}

std::string random_events(std::mt19937& random, const Words& heads) {
  const auto pick = [&](const Words& words) { return words[random() % words.size()]; };
  const auto event = [&] {
    std::string text = pick(heads);
    const std::string term =
        pick({"", "", "period=7", "name='x,y'", "call-graph=fp,config2=0x5", "cpu=1-6"});
    if (text.ends_with('/') && !term.empty())
      text.insert(text.size() - 1, "," + term);
    else if (!term.empty())
      text += "/" + term + "/";
    std::string letters;
    for (const char letter : std::string_view{"ukhIGHpPSDWebRX"})
      if (random() % 5 == 0) letters += letter;
    return text + (text.ends_with('/') || letters.empty() ? "" : ":") + letters;
  };
  if (random() % 2) return event() + "," + event();
  return "{" + event() + "," + event() + "}" + pick({"", ":u", ":kp", ":WD", ":HS"});
}

TEST_F(Events, PrintBackToAStringThatMeansTheSame) {
  Words heads = {"cycles",
                 "instructions",
                 "cs",
                 "L1-dcache-load-misses",
                 "r1a8",
                 "mem-loads",
                 "0:3",
                 "1:2",
                 "msr/tsc/",
                 "sched:sched_w*",
                 "mem:0x1000/2:w",
                 "topdown-retiring",
                 "user_time"};
  std::mt19937 random{3};
  for (const bool is_hybrid : {false, true}) {
    pmus = is_hybrid ? hybrid->catalog() : server->catalog();
    heads.resize(13);
    heads.insert(heads.end(), {is_hybrid ? "cpu_*/event=0x12,inv/" : "imc/cas_count_read/",
                               is_hybrid ? "cpu_atom/branches/" : "hv/ticks,core=1/"});
    for (int round = 0; round < 600; round++) {
      const std::string text = random_events(random, heads);
      if (text.find("user_time/call") != std::string::npos) continue;
      const EventList events = parse(text);
      const EventList again = parse(events.to_string());
      ASSERT_EQ(again.size(), events.size()) << text;
      ASSERT_EQ(again.groups().size(), events.groups().size()) << text;
      for (size_t i = 0; i < events.size(); i++) {
        ASSERT_EQ(meaning_of(again[i]), meaning_of(events[i])) << text;
        if (events[i].tool()) continue;
        ASSERT_TRUE(again[i].terms() == events[i].terms() &&
                    again[i].modifiers() == events[i].modifiers())
            << text;
        const auto reparsed = [&](const Event& event) {
          return parse_events(event.to_string(), pmus,
                              {.regroup = false, .tracefs = options.tracefs})[0];
        };
        for (const Event& part : events[i].unmerged()) {
          ASSERT_EQ(meaning_of(reparsed(part)), meaning_of(part)) << text;
          const Attr& attr = part.encodings()[0].attr;
          ASSERT_EQ(to_string(reparsed(Event{attr, pmus}).encodings()[0].attr), to_string(attr))
              << text;
        }
      }
    }
  }
}

TEST_F(Events, DamagedStringsParseOrGiveAColumn) {
  std::mt19937 random{4};
  options.suggest = false;
  for (int round = 0; round < 3000; round++) {
    std::string text =
        random_events(random, {"cycles", "cpu/event=1/", "mem:0x10/8:w", "sched:*", "4:5"});
    for (int edit = 0; edit < 2; edit++)
      text.replace(random() % text.size(), random() % 3, random() % 2,
                   "/:,{}='@* \xff"[random() % 11]);
    ASSERT_THAT(error(text), testing::AnyOf("nothing was thrown", StartsWith("column "))) << text;
  }
}

TEST(Modifiers, ARetireLatencyIsNotPassedOffAsACount) {
  EXPECT_THAT(error_of([] { const Counters counters{"faults:R"}; }), HasSubstr("retire latencies"));
}

TEST(CallGraphs, ReadPerfsNotation) {
  for (const char* text :
       {"no", "fp", "fp,32,defer", "dwarf,8192", "lbr", "unwind", "unwind,65528"})
    EXPECT_EQ(CallGraph::parse(text).to_string(), text);
  EXPECT_EQ(CallGraph::parse(" DWARF, 1001").stack_size, 1008);
  for (const char* text : {"", "frame", "dwarf,0", "dwarf,65529", "dwarf,defer", "lbr,8", "fp,1,2"})
    EXPECT_THROW(CallGraph::parse(text), Error) << text;
  EXPECT_EQ(parse_branch_filter("u"), PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER);
  EXPECT_EQ(parse_branch_filter("any_ret, K,ind_jmp,save_type,stack"),
            PERF_SAMPLE_BRANCH_ANY_RETURN | PERF_SAMPLE_BRANCH_KERNEL |
                PERF_SAMPLE_BRANCH_IND_JUMP | PERF_SAMPLE_BRANCH_TYPE_SAVE |
                PERF_SAMPLE_BRANCH_CALL_STACK);
  EXPECT_THAT(error_of([] { parse_branch_filter("all"); }), HasSubstr("any_call"));
}

}  // namespace
}  // namespace libprof::test
