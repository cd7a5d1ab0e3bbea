// Intel writes a metric as a formula over aliases, with lists that say what each alias means.

#include <algorithm>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/pmu/table.hpp"

namespace libprof::inline v1 {
namespace {

using Meanings = std::map<std::string, std::string, std::less<>>;
using Pair = std::pair<std::string_view, std::string_view>;

constexpr Pair linux_spellings[] = {
    {"PERF_METRICS.RETIRING", R"(topdown\-retiring)"},
    {"PERF_METRICS.BAD_SPECULATION", R"(topdown\-bad\-spec)"},
    {"PERF_METRICS.FRONTEND_BOUND", R"(topdown\-fe\-bound)"},
    {"PERF_METRICS.BACKEND_BOUND", R"(topdown\-be\-bound)"},
    {"PERF_METRICS.HEAVY_OPERATIONS", R"(topdown\-heavy\-ops)"},
    {"PERF_METRICS.BRANCH_MISPREDICTS", R"(topdown\-br\-mispredict)"},
    {"PERF_METRICS.FETCH_LATENCY", R"(topdown\-fetch\-lat)"},
    {"PERF_METRICS.MEMORY_BOUND", R"(topdown\-mem\-bound)"},
    {"TOPDOWN.SLOTS:perf_metrics", "slots"},
    // Before Ice Lake these two count for both threads of a core, which is right only when summed
    // over both. In their place stand twice this thread's part of them.
    {"CPU_CLK_UNHALTED.THREAD_ANY",
     "(CPU_CLK_UNHALTED.THREAD * (1 + CPU_CLK_UNHALTED.ONE_THREAD_ACTIVE / "
     "CPU_CLK_UNHALTED.REF_XCLK))"},
    {"INT_MISC.RECOVERY_CYCLES_ANY", "(2 * INT_MISC.RECOVERY_CYCLES)"},
    {"TSC", "msr@tsc@"},
    // The formulas expect the registers' own units, and the kernel counts in 2^-32 joules.
    {"FREERUN_PKG_ENERGY_STATUS", R"((power@energy\-pkg@ / 4294967296 / 61e-6))"},
    {"FREERUN_DRAM_ENERGY_STATUS", R"((power@energy\-ram@ / 4294967296 / 15.6e-6))"},
    {"DURATIONTIMEINSECONDS", "duration_time"},
    {"DURATIONTIMEINMILLISECONDS", "(duration_time * 1000)"},
    {"HYPERTHREADING_ON", "#smt_on"},
    {"THREADS_PER_CORE", "(#num_cpus_online / #num_cores)"},
    {"CORES_PER_SOCKET", "(#num_cores / #num_packages)"},
    {"SOCKET_COUNT", "#num_packages"},
    {"CHAS_PER_SOCKET", "(source_count(UNC_CHA_CLOCKTICKS) / #num_packages)"},
    {"system.sockets[0].cpus.count * system.socket_count", "#num_cpus_online"},
};

// Maps the qualifiers in Intel's event names, such as the "c" of "EVENT:c1", to perf's terms.
constexpr Pair qualifiers_to_terms[] = {
    {"c", "cmask"},         {"e", "edge"},          {"i", "inv"},
    {"eq", "eq"},           {"u", "umask"},         {"ocr_msr_val=", "offcore_rsp"},
    {"opc=", "filter_opc"}, {"tid=", "filter_tid"},
};

std::optional<std::string> linux_spelling(std::string_view name) {
  for (const Pair& pair : linux_spellings)
    if (pair.first == name) return std::string{pair.second};
  return std::nullopt;
}

std::string term_for(std::string_view qualifier, bool is_uncore) {
  const size_t digits = std::min(qualifier.find_first_of("0123456789"), qualifier.size());
  for (const Pair& pair : qualifiers_to_terms) {
    if (pair.first != qualifier.substr(0, digits)) continue;
    return str_format("{}\\={}", is_uncore && pair.first == "c" ? "thresh" : pair.second,
                      qualifier.substr(digits));
  }
  std::string term;
  for (const char c : qualifier) term += c == '=' ? "\\=" : std::string(1, c);
  return term;
}

std::string translate_event(std::string_view name) {
  if (auto spelling = linux_spelling(name)) return *spelling;
  const std::vector<std::string_view> parts = split(name, ':');
  if (parts.empty()) return {};
  std::vector<std::string> terms;
  std::string modifiers;
  bool one_unit = false;
  for (const std::string_view qualifier : std::span{parts}.subspan(1)) {
    if (equal_ignoring_case(qualifier, "SUP"))
      modifiers += 'k';
    else if (equal_ignoring_case(qualifier, "USER"))
      modifiers += 'u';
    else if (qualifier == "retire_latency")
      modifiers += 'R';
    else if (qualifier == "one_unit")
      one_unit = true;
    else
      terms.push_back(term_for(qualifier, name.starts_with("UNC_")));
  }
  std::string event{parts[0]};
  if (!terms.empty())
    str_append(event, "@{}@{}", join(terms, "\\,"), modifiers);
  else if (!modifiers.empty())
    event += ":" + modifiers;
  return one_unit ? str_format("({0} / source_count({0}))", event) : event;
}

std::string translate_constant(const std::string& name) {
  return parse_double(name) ? name : linux_spelling(name).value_or("#" + to_lower(name));
}

bool is_word_character(char c) {
  return c == '_' || c == '.' || (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

std::string substitute(std::string_view formula, const Meanings& meanings) {
  // This bounds the expansion. It exceeds the parser's limit on a formula, so a truncated result is
  // refused when it is used.
  constexpr size_t most = size_t{128} << 10;
  std::string result;
  while (!formula.empty() && result.size() < most) {
    const size_t size =
        std::find_if_not(formula.begin(), formula.end(), is_word_character) - formula.begin();
    const std::string_view word = formula.substr(0, std::max<size_t>(size, 1));
    const auto meaning = meanings.find(word);
    result += meaning != meanings.end() ? meaning->second
                                        : linux_spelling(word).value_or(std::string{word});
    formula.remove_prefix(word.size());
  }
  return result;
}

bool is_top_down(const TableValue& entry) { return entry["Category"].text == "TMA"; }

std::string name_of(const TableValue& entry) {
  return (is_top_down(entry) ? "tma_" : "") + to_lower(entry["MetricName"].text);
}

std::vector<std::string> groups_of(const TableValue& entry) {
  std::vector<std::string> groups;
  for (const std::string_view group : split(entry["MetricGroup"].text, ';'))
    groups.emplace_back(group);
  const std::string& name = entry["MetricName"].text;
  if (!is_top_down(entry) || name.starts_with("Info_") || name.starts_with("Bottleneck_"))
    return groups;
  groups.push_back("TopdownL" + entry["Level"].text);
  if (const std::string& parent = entry["ParentCategory"].text; !parent.empty())
    groups.push_back("tma_" + to_lower(parent) + "_group");
  return groups;
}

std::string threshold_of(const TableValue& entry, const Meanings& by_legacy_name) {
  Meanings meanings;
  for (const TableValue& use : entry["Threshold"]["ThresholdMetrics"].children) {
    const auto metric = by_legacy_name.find(use["Value"].text);
    if (metric == by_legacy_name.end()) return {};
    meanings[use["Alias"].text] = metric->second;
  }
  return substitute(entry["Threshold"]["Formula"].text, meanings);
}

}  // namespace

std::vector<MetricDefinition> translate_intel_metrics(const TableValue& metrics) {
  Meanings by_legacy_name;
  for (const TableValue& entry : metrics.children)
    by_legacy_name[entry["LegacyName"].text] = name_of(entry);

  std::vector<MetricDefinition> definitions;
  for (const TableValue& entry : metrics.children) {
    Meanings meanings;
    for (const TableValue& event : entry["Events"].children)
      meanings[event["Alias"].text] = translate_event(event["Name"].text);
    for (const TableValue& constant : entry["Constants"].children)
      meanings[constant["Alias"].text] = translate_constant(constant["Name"].text);
    const std::string& description = entry["BriefDescription"].text;
    const std::string& unit = entry["UnitOfMeasure"].text;
    definitions.push_back({.name = name_of(entry),
                           .expression = substitute(entry["Formula"].text, meanings),
                           .description = description.substr(0, description.find(". ")),
                           .long_description = description,
                           .groups = groups_of(entry),
                           .unit = unit == "percent" ? "%" : unit,
                           .threshold = threshold_of(entry, by_legacy_name)});
  }
  return definitions;
}

}  // namespace libprof::inline v1
