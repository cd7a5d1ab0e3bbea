// The current perf, given the same sysfs tree, is the oracle for encodings.

#include <gmock/gmock.h>
#include <unistd.h>

#include <map>

#include <libprof/event.hpp>
#include <libprof/listing.hpp>
#include <libprof/metric.hpp>

#include "libprof/config.hpp"
#include "libprof/pmu/json.hpp"
#include "test/support/machines.hpp"
#include "test/support/process.hpp"

namespace libprof::test {
namespace {

using Fields = std::map<std::string, std::string>;

// Keeps the fields that an event string sets, and drops the comment after a value.
void add_field(Fields& fields, std::string name, const std::string& value) {
  const Words kept = {"type", "config", "precise_ip", "pinned", "exclusive", "bp_type"};
  if (name.starts_with('{'))
    name = name.find("config") == std::string::npos ? "" : name.substr(name.find("config"), 7);
  if (name.starts_with("exclude_") || name.starts_with("config") ||
      std::count(kept.begin(), kept.end(), name))
    if (const std::string number = words_of(value).at(0); number != "0") fields[name] = number;
}

Fields fields_of(const Attr& attr) {
  Fields fields;
  const std::string text = ", " + to_string(attr);
  for (size_t at = 0, colon = 0; (colon = text.find(": ", at)) != std::string::npos;) {
    const size_t end = std::min(text.find(", ", colon), text.size());
    add_field(fields, text.substr(at + 2, colon - at - 2), text.substr(colon + 2, end - colon - 2));
    at = end;
  }
  return fields;
}

class PerfEncodings : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE(!current_perf().empty(), "the current perf is absent");
    REQUIRE(geteuid() == 0, "without privileges perf changes some attrs and stops at others");
#ifndef __x86_64__
    GTEST_SKIP() << "perf has Intel's tables only on x86";
#endif
  }

  bool use_broadwell() {
    sysfs = public_data("sysfs/broadwell-ep-2s");
    cpu_id = "GenuineIntel-6-4F-1";
    return !sysfs.empty();
  }

  Outcome perf(Words arguments) const {
    arguments.insert(arguments.begin(), current_perf());
    return run(arguments, {.environment = {"SYSFS_PATH=" + sysfs, "PERF_CPUID=" + cpu_id,
                                           "TRACEFS_PATH=" + scratch.path()}});
  }

  // perf prints each attr before it tries it, and again for each fallback; a dummy event after each
  // of ours tells them apart.
  std::vector<Fields> perf_attrs(const Words& events) const {
    std::string list;
    for (const std::string& event : events) list += event + ",dummy,";
    list.pop_back();
    std::vector<Fields> printed;
    bool is_inside = false;
    for (const std::string& line : lines_of(perf({"stat", "-vv", "-e", list, "true"}).err)) {
      if (line == "perf_event_attr:") printed.emplace_back();
      is_inside = line == "perf_event_attr:" || (is_inside && line.starts_with("  "));
      if (is_inside && line.starts_with("  "))
        add_field(printed.back(), words_of(line)[0] == "{" ? line.substr(2, 32) : words_of(line)[0],
                  line.substr(34));
    }
    std::vector<Fields> firsts;
    bool is_first = false;
    bool has_begun = false;
    for (Fields& fields : printed) {
      const bool is_dummy = Fields{fields}["type"] == "1" && Fields{fields}["config"] == "0x9";
      if (!is_dummy && (is_first || !has_begun)) firsts.push_back(fields);
      has_begun = true;
      is_first = is_dummy;
    }
    return firsts;
  }

  void expect_as_in_perf(const Words& events, const PmuCatalog& pmus) const {
    const std::vector<Fields> expected = perf_attrs(events);
    ASSERT_EQ(expected.size(), events.size());
    for (size_t i = 0; i < events.size(); i++)
      EXPECT_EQ(fields_of(parse_events(events[i], pmus)[0].encodings()[0].attr), expected[i])
          << events[i];
  }

  std::string perfs_table() const {
    return scratch.write(cpu_id + ".json", perf({"list", "-j"}).out);
  }

  PmuCatalog catalog(const std::string& tables) const {
    return PmuCatalog::from_sysfs(sysfs, {.cpu_id = cpu_id, .table_path = Words{tables}});
  }

  // Returns how many of Intel's core events there are, and how many of them perf has too.
  std::pair<size_t, size_t> compare_intels_table(const MadeSysfs& tree) {
    sysfs = tree.path();
    const PmuCatalog perfs = catalog(perfs_table());
    const PmuCatalog intels = catalog(public_data("events/intel"));
    std::pair<size_t, size_t> counts;
    for (const Pmu& core : intels.cores()) {
      for (const NamedEvent& event : core.events()) {
        if (event.source != NamedEvent::Source::table) continue;
        const std::string text = core.name() + "/" + event.name + "/";
        const Event ours = parse_events(text, intels, {.regroup = false})[0];
        counts.first++;
        if (!perfs.find(core.name())->event(event.name)) continue;
        const Event theirs = parse_events(text, perfs, {.regroup = false})[0];
        EXPECT_EQ(to_string(ours.encodings()[0].attr), to_string(theirs.encodings()[0].attr))
            << text;
        counts.second++;
      }
    }
    return counts;
  }

  ScratchFolder scratch;
  std::string sysfs;
  std::string cpu_id;
};

size_t count_events(const std::string& file) {
  return read_json_table(public_data("events/intel/" + file))["Events"].children.size();
}

// Terms to config words by sysfs alone, bit by bit.
std::vector<uint64_t> encode_by_hand(const std::string& pmu_folder, std::string terms) {
  std::vector<uint64_t> words(3);
  std::replace(terms.begin(), terms.end(), ',', ' ');
  for (const std::string& term : words_of(terms)) {
    const std::string name = term.substr(0, term.find('='));
    if (name == "period") continue;
    uint64_t value = name == term ? 1 : std::stoull(term.substr(name.size() + 1), nullptr, 0);
    std::string format =
        name.starts_with("config") ? name + ":0-63" : contents_of(pmu_folder + "/format/" + name);
    uint64_t& word = words.at(format.at(6) == ':' ? 0 : format[6] - '0');
    std::replace(format.begin(), format.end(), ',', ' ');
    for (const std::string& range : words_of(format.substr(format.find(':') + 1)))
      for (int bit = std::stoi(range); bit <= std::stoi(range.substr(range.find('-') + 1));
           bit++, value >>= 1)
        word |= (value & 1) << bit;
    EXPECT_EQ(value, 0) << term;
  }
  return words;
}

TEST_F(PerfEncodings, OfEveryForm) {
  REQUIRE(use_broadwell(), "the captured Broadwell tree is absent");
  Words events = words_of(
      "cycles:u cycles:k cycles:h cycles:uk cycles:ppp cycles:G cycles:H cycles:GH cycles:uG "
      "cycles:I "
      "cycles:De cycles:S cycles: CYCLES cpu/cycles/ cpu/instructions/ cpu/L1-dcache-loads/ r1a8 "
      "cpu/r1a8/ cpu/r0x1a8/u cpu/event=010/ cpu/edge/ cpu// cpu/event=1,event=2/ "
      "cpu/config=0x100,event=2/ cpu/event=2,config=0x100/ cpu/config=1,config1=2,config2=3/ "
      "cpu/event=0xa8,umask=0x1,name=LSD.UOPS_CYCLES,cmask=0x1/ cpu/event=0x3c,period=1000/ "
      "cpu/event=mem-loads/ cpu/cycles,edge/ cycles/edge/ mem-loads:pp "
      "cpu/legacy-hardware-config=1/ software/config=2/ software/faults/ 1:2 4:0x3c:u "
      "mem:0x1000 mem:0x1000/2:w:u mem:0x1000/8:rw/name=x/u mem:0x1000/name=x/ l1d-load "
      "l1-dcache-miss L2-misses llc bpu-miss node-prefetch-miss Data-TLB-write-ops "
      "{cs:k}:u {cs}:D {cs:p}:p {cs:G}:u {cs:u}:H name{cs}");
  const PmuCatalog pmus = catalog(scratch.path());
  const Listing generic =
      list_events(pmus, {.kinds = {ListedKind::hardware, ListedKind::cache, ListedKind::software}});
  for (const ListedEvent& listed : generic.events)
    for (const std::string& name : {listed.event.name, listed.alias})
      if (!name.empty() && name != "dummy" && name != "bpf-output") events.push_back(name);
  expect_as_in_perf(events, pmus);
}

TEST_F(PerfEncodings, OnTheEmulatedArmMachine) {
  sysfs = public_data("sysfs/qemu-arm64");
  cpu_id = "0x00000000000f0510";
  REQUIRE(!sysfs.empty(), "the captured arm64 tree is absent");
  expect_as_in_perf(
      words_of("cycles r11 inst_retired stall armv8_pmuv3/cpu_cycles,long,threshold=9/u"),
      catalog(scratch.path()));
}

TEST_F(PerfEncodings, OfEveryBroadwellEvent) {
  REQUIRE(use_broadwell() && LIBPROF_HAVE_EVENT_TABLES,
          "needs the Broadwell tree and nlohmann-json");
  const std::string table = perfs_table();
  const PmuCatalog pmus = catalog(scratch.path());
  Words core_events;
  size_t others = 0;
  for (const TableValue& entry : read_json_table(table).children) {
    const std::string& name = entry["EventName"].text;
    const std::string& unit = entry["Unit"].text;
    const std::string& encoding = entry["Encoding"].text;
    if (entry["EventType"].text != "Kernel PMU event" || encoding.empty() || unit == "tool" ||
        unit == "software")
      continue;
    if (unit == "cpu") {
      core_events.push_back(name);
      continue;
    }
    // perf would open these system-wide, so its Encoding is the oracle.
    const std::string terms = encoding.substr(unit.size() + 1, encoding.size() - unit.size() - 2);
    const std::vector<Pmu> boxes = pmus.match(unit);
    const std::vector<uint64_t> expected =
        encode_by_hand(sysfs + "/bus/event_source/devices/" + boxes.at(0).name(), terms);
    const Event event = parse_events(name, pmus)[0];
    ASSERT_EQ(event.encodings().size(), boxes.size()) << name;
    const Attr& attr = event.encodings().back().attr;
    EXPECT_EQ(attr->type, boxes.back().type()) << name;
    EXPECT_EQ((std::vector{attr.config(0), attr.config(1), attr.config(2)}), expected) << name;
    others++;
  }
  for (const NamedEvent& event : pmus.cores()[0].events())
    if (event.source == NamedEvent::Source::sysfs) core_events.push_back("cpu/" + event.name + "/");
  expect_as_in_perf(core_events, pmus);
  EXPECT_GT(core_events.size(), 400);
  EXPECT_GT(others, 1100);

  EXPECT_GT(pmus.table_metrics().size(), 200);
  for (const MetricDefinition& metric : pmus.table_metrics())
    EXPECT_EQ(error_of([&] { Formula{metric.expression}; }), "nothing was thrown") << metric.name;
  EXPECT_EQ(plan_metrics("TopdownL1", pmus).metrics.size(), 4);
}

TEST_F(PerfEncodings, OfEverySapphireRapidsEvent) {
  REQUIRE(!public_data("events/intel").empty() && LIBPROF_HAVE_EVENT_TABLES,
          "needs Intel's tables and nlohmann-json");
  const MadeSysfs tree;
  tree.make_server();
  cpu_id = "GenuineIntel-6-8F-4";
  const auto [all, compared] = compare_intels_table(tree);
  EXPECT_EQ(all, count_events("SPR/events/sapphirerapids_core.json"));
  EXPECT_GT(compared, all * 9 / 10);
}

TEST_F(PerfEncodings, OfEveryAlderLakeEvent) {
  REQUIRE(!public_data("events/intel").empty() && LIBPROF_HAVE_EVENT_TABLES,
          "needs Intel's tables and nlohmann-json");
  const MadeSysfs tree;
  tree.make_hybrid();
  cpu_id = "GenuineIntel-6-97-2";
  const auto [all, compared] = compare_intels_table(tree);
  EXPECT_EQ(all, count_events("ADL/events/alderlake_goldencove_core.json") +
                     count_events("ADL/events/alderlake_gracemont_core.json"));
  EXPECT_GT(compared, all * 9 / 10);
}

}  // namespace
}  // namespace libprof::test
