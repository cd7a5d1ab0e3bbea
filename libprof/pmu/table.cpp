#include "libprof/pmu/table.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/pmu/state.hpp"

namespace libprof::inline v1 {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;

constexpr Pair fields_to_terms[] = {
    {"CounterMask", "cmask"},
    {"Invert", "inv"},
    {"EdgeDetect", "edge"},
    {"AnyThread", "any"},
    {"Equal", "eq"},
    {"PortMask", "ch_mask"},
    {"FCMask", "fc_mask"},
    {"NodeType", "type"},
    {"RdWrMask", "rdwrmask"},
    {"EnAllCores", "enallcores"},
    {"EnAllSlices", "enallslices"},
    {"SliceId", "sliceid"},
    {"ThreadMask", "threadmask"},
};

constexpr Pair units_to_pmus[] = {
    {"cbo", "uncore_cbox"},   {"sbo", "uncore_sbox"},
    {"qpi ll", "uncore_qpi"}, {"upi ll", "uncore_upi"},
    {"imph-u", "uncore_arb"}, {"ncu", "uncore_clock"},
    {"l3pmc", "amd_l3"},      {"dfpmc", "amd_df"},
    {"umcpmc", "amd_umc"},    {"cpu", ""},
    {"default_core", ""},     {"core", ""},
};

// Tables give the fixed counters made-up codes. The kernel knows these by the code of the same
// event on a general counter, and puts them on the fixed one by itself.
constexpr Pair fixed_counter_terms[] = {
    {"inst_retired.any", "event=0xc0"},
    {"cpu_clk_unhalted.thread", "event=0x3c"},
    {"cpu_clk_unhalted.core", "event=0x3c"},
    {"cpu_clk_unhalted.thread_any", "event=0x3c,any=0x1"},
};

std::optional<std::string_view> look_up(std::span<const Pair> pairs, std::string_view key) {
  for (const Pair& pair : pairs)
    if (pair.first == key) return pair.second;
  return std::nullopt;
}

// Of several, such as the two codes of an offcore event, the first.
uint64_t number(const TableValue& entry, std::string_view field) {
  const std::string_view text = entry[field].text;
  if (text.empty() || text == "null" || equal_ignoring_case(text, "na")) return 0;
  const auto value = parse_integer<uint64_t>(trim(text.substr(0, text.find(','))));
  if (!value)
    fail(std::errc::bad_message, "its {} is '{}', which is no number", field,
         printable(text.substr(0, 40)));
  return *value;
}

std::string_view extra_register_term(uint64_t address) {
  if (address == 0x3f6) return "ldlat";
  if (address == 0x3f7) return "frontend";
  if (address == 0x1a6 || address == 0x1a7) return "offcore_rsp";
  return "config1";
}

std::string code_terms(const TableValue& entry) {
  std::string terms;
  const auto add = [&](std::string_view term, uint64_t value) {
    if (value != 0) str_append(terms, ",{}={:#x}", term, value);
  };
  if (!entry["ConfigCode"].text.empty())
    terms = str_format("config={:#x}", number(entry, "ConfigCode"));
  else if (!entry["EventidCode"].text.empty())
    terms = str_format("eventid={:#x}", number(entry, "EventidCode"));
  else if (!entry["EventCode"].text.empty())
    terms = str_format("event={:#x}", number(entry, "EventCode") | number(entry, "ExtSel") << 8);
  else if (entry["NodeType"].text.empty())
    fail(std::errc::bad_message, "it has neither an EventCode nor an Encoding");
  // Where there are port masks, the extended mask only repeats them.
  const bool has_ports = number(entry, "PortMask") != 0 || number(entry, "FCMask") != 0;
  add("umask", number(entry, "UMask") | (has_ports ? 0 : number(entry, "UMaskExt") << 8));
  for (const Pair& pair : fields_to_terms) add(pair.second, number(entry, pair.first));
  if (const uint64_t address = number(entry, "MSRIndex"))
    add(extra_register_term(address), number(entry, "MSRValue"));
  // Linux's tables have terms here, and Intel's the name of a register.
  const std::string& filter = entry["Filter"].text;
  if (filter.find('=') != std::string::npos) terms += "," + filter;
  if (filter == "Filter1") add("config1", number(entry, "FILTER_VALUE") << 32);
  return terms.starts_with(',') ? terms.substr(1) : terms;
}

std::string terms_of(const TableValue& entry, const std::string& name) {
  if (const std::string& encoding = entry["Encoding"].text; !encoding.empty()) {
    const size_t first = encoding.find('/');
    const size_t last = encoding.rfind('/');
    if (first == last) fail(std::errc::bad_message, "its Encoding is not of the form pmu/terms/");
    return encoding.substr(first + 1, last - first - 1);
  }
  if (!entry["Unit"].text.empty() && entry["Counter"].text == "FIXED") return "event=0xff";
  const auto fixed = look_up(fixed_counter_terms, name);
  std::string terms = fixed && number(entry, "EventCode") == 0 ? std::string{*fixed}
                      : entry["EventCode"].text.empty() && !entry["UMask"].text.empty()
                          ? str_format("event=0x0,umask={:#x}", number(entry, "UMask"))
                          : code_terms(entry);
  if (const uint64_t period = number(entry, "SampleAfterValue"))
    str_append(terms, ",period={}", period);
  return terms;
}

// "64Bytes" or "100%".
void read_scale_unit(const TableValue& entry, double& scale, std::string& unit) {
  const std::string& text = entry["ScaleUnit"].text;
  if (text.empty()) return;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), scale);
  if (error != std::errc{} || !std::isfinite(scale))
    fail(std::errc::bad_message, "its ScaleUnit does not start with a number");
  unit = trim(end);
}

std::string pmu_of(const TableValue& entry, const TableFile& file) {
  const std::string unit = to_lower(entry["Unit"].text);
  if (unit.empty()) return file.core_pmu;
  return std::string{look_up(units_to_pmus, unit).value_or(unit)};
}

std::string topic_of(const TableValue& entry, const TableFile& file) {
  if (!entry["Topic"].text.empty() || file.standard_folder.empty()) return entry["Topic"].text;
  std::string topic = file.path.substr(file.path.rfind('/') + 1);
  std::replace(topic.begin(), topic.end(), '-', ' ');
  return topic.substr(0, topic.rfind('.'));
}

void add_event(Table& table, const TableValue& entry, const TableFile& file) {
  const std::string name = to_lower(entry["EventName"].text);
  // `perf list -j` also lists syntax templates and the events that sysfs, tracefs and the ABI
  // already name, none of which belong in a table. A free-running counter has a PMU of its own,
  // whose events are in sysfs.
  if (!entry["EventType"].text.empty() && entry["Encoding"].text.empty()) return;
  if (name.find_first_of("/:") != std::string::npos || entry["CounterType"].text == "FREERUN")
    return;
  NamedEvent event{.name = name,
                   .terms = terms_of(entry, name),
                   .description = entry["BriefDescription"].text,
                   .long_description = entry["PublicDescription"].text,
                   .topic = topic_of(entry, file),
                   .per_package = number(entry, "PerPkg") != 0,
                   .deprecated = number(entry, "Deprecated") != 0,
                   .metric_name = entry["MetricName"].text,
                   .metric_expression = entry["MetricExpr"].text,
                   .source = NamedEvent::Source::table};
  if (event.description.empty()) event.description = event.long_description;
  read_scale_unit(entry, event.scale, event.unit);
  std::string unit = pmu_of(entry, file);
  if (unit == "software" || unit == "tool") return;
  table.events.emplace(name, TableEvent{std::move(event), std::move(unit), entry["Compat"].text});
}

void add_metric(Table& table, const TableValue& entry, const TableFile& file) {
  MetricDefinition metric{.name = entry["MetricName"].text,
                          .expression = entry["MetricExpr"].text,
                          .description = entry["BriefDescription"].text,
                          .long_description = entry["PublicDescription"].text,
                          .threshold = entry["MetricThreshold"].text,
                          .pmu = pmu_of(entry, file),
                          .group_events = entry["MetricConstraint"].text != "NO_GROUP_EVENTS"};
  if (metric.expression.empty()) fail(std::errc::bad_message, "it has no MetricExpr");
  if (!metric.pmu.starts_with("cpu_")) metric.pmu.clear();
  for (const std::string_view group : split(entry["MetricGroup"].text, ';'))
    metric.groups.emplace_back(group);
  read_scale_unit(entry, metric.scale, metric.unit);
  table.metrics.push_back(std::move(metric));
}

// The events that an architecture defines, which a CPU's table names and may amend.
class StandardEvents {
 public:
  explicit StandardEvents(const std::string& folder) : folder_(folder) {}

  void complete(TableValue& entry) {
    const std::string name = to_lower(entry["ArchStdEvent"].text);
    if (name.empty()) return;
    if (by_name_.empty()) load();
    const auto found = by_name_.find(name);
    if (found == by_name_.end())
      fail(std::errc::bad_message, "no table beside mapfile.csv defines its ArchStdEvent '{}'",
           printable(name));
    const std::vector<TableValue>& defaults = found->second.children;
    entry.children.insert(entry.children.end(), defaults.begin(), defaults.end());
  }

 private:
  void load() {
    for (const std::string& file : list_folder(folder_)) {
      if (!file.ends_with(".json")) continue;
      for (TableValue& entry : read_json_table(folder_ + "/" + file).children) {
        std::string name = to_lower(entry["EventName"].text + entry["MetricName"].text);
        by_name_.emplace(std::move(name), std::move(entry));
      }
    }
  }

  const std::string& folder_;
  std::map<std::string, TableValue> by_name_;
};

void add_entries(Table& table, std::vector<TableValue> entries, const TableFile& file) {
  StandardEvents standard{file.standard_folder};
  size_t count = 0;
  for (TableValue& entry : entries) {
    count++;
    try {
      if (entry.kind != TableValue::Kind::object) fail(std::errc::bad_message, "it is no object");
      standard.complete(entry);
      if (!entry["EventName"].text.empty()) add_event(table, entry, file);
      if (!entry["MetricName"].text.empty()) add_metric(table, entry, file);
    } catch (const Error& error) {
      const std::string& name =
          entry[entry["EventName"].text.empty() ? "MetricName" : "EventName"].text;
      fail_malformed(file.path,
                     str_format("entry {} ('{}'): {}", count, printable(name), error.what()));
    }
  }
}

}  // namespace

Table read_table(const TableFile& file) {
  if (file.path.ends_with(".txt")) return read_amd_events(file);
  TableValue root = read_json_table(file.path);
  if (root["events"].kind != TableValue::Kind::scalar) return read_arm_table(root, file);
  Table table;
  const bool is_list = root.kind == TableValue::Kind::array;
  if (is_list && !root.children.empty() && !root.children[0]["expression"].text.empty()) {
    table.metrics = translate_amd_metrics(root, file);
  } else if (is_list) {
    add_entries(table, std::move(root.children), file);
  } else if (root["Events"].kind == TableValue::Kind::array) {
    add_entries(table, root["Events"].children, file);
  } else if (root["Metrics"].kind == TableValue::Kind::array) {
    table.metrics = translate_intel_metrics(root["Metrics"]);
    for (MetricDefinition& metric : table.metrics) metric.pmu = file.core_pmu;
  } else {
    fail_malformed(file.path, "it is neither a list nor an object with events or metrics");
  }
  return table;
}

}  // namespace libprof::inline v1
