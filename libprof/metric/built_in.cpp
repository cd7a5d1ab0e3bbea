#include <array>
#include <map>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/metric/bound.hpp"
#include "libprof/pmu/state.hpp"
#include "libprof/pmu/table.hpp"

namespace libprof::inline v1 {
namespace {

struct GenericRule {
  std::string_view name;
  std::string_view expression;
  std::string_view unit;
  std::string_view group;
  std::string_view description;
};

constexpr GenericRule generic_rules[] = {
    {"CPUs_utilized", R"(task\-clock / 1e9 / duration_time)", "CPUs", "Summary",
     "CPU time over wall-clock time"},
    {"GHz", R"(cycles / task\-clock)", "GHz", "Summary", "The average frequency while running"},
    {"IPC", "instructions / cycles", "insn per cycle", "Summary", "Instructions in each cycle"},
    {"frontend_cycles_idle", R"(stalled\-cycles\-frontend / cycles)", "%", "Stalls",
     "Cycles in which no instruction was delivered"},
    {"backend_cycles_idle", R"(stalled\-cycles\-backend / cycles)", "%", "Stalls",
     "Cycles in which execution waited"},
    {"branch_miss_rate", R"(branch\-misses / branches)", "%", "MissRates",
     "Branches that were mispredicted"},
    {"cache_miss_rate", R"(cache\-misses / cache\-references)", "%", "MissRates",
     "Cache references that missed"},
    {"l1d_miss_rate", R"(L1\-dcache\-load\-misses / L1\-dcache\-loads)", "%", "MissRates",
     "Loads that missed the level 1 data cache"},
    {"l1i_miss_rate", R"(L1\-icache\-load\-misses / L1\-icache\-loads)", "%", "MissRates",
     "Fetches that missed the level 1 instruction cache"},
    {"l1_prefetch_miss_rate", R"(L1\-dcache\-prefetch\-misses / L1\-dcache\-prefetches)", "%",
     "MissRates", "Prefetches that missed the level 1 data cache"},
    {"llc_miss_rate", R"(LLC\-load\-misses / LLC\-loads)", "%", "MissRates",
     "Loads that reached the last-level cache and missed it"},
    {"dtlb_miss_rate", R"(dTLB\-load\-misses / dTLB\-loads)", "%", "MissRates",
     "Loads that missed the data TLB"},
    {"itlb_miss_rate", R"(iTLB\-load\-misses / iTLB\-loads)", "%", "MissRates",
     "Fetches that missed the instruction TLB"},
};

// Metrics that perf has by another name, or that the generic rate covers when events imply them.
constexpr GenericRule named_rules[] = {
    {"CPI", "cycles / instructions", "cycles per insn", "", "Cycles for each instruction"},
    {"insn_per_cycle", "instructions / cycles", "insn per cycle", "", "perf's name for IPC"},
    {"cycles_frequency", R"(cycles / task\-clock)", "GHz", "", "perf's name for GHz"},
    {"branch_frequency", R"(branches * 1e3 / task\-clock)", "M/sec", "Rates",
     "Branches in each second of CPU time"},
    {"cs_per_second", R"(context\-switches * 1e9 / task\-clock)", "/sec", "Rates",
     "Context switches in each second of CPU time"},
    {"migrations_per_second", R"(cpu\-migrations * 1e9 / task\-clock)", "/sec", "Rates",
     "Migrations in each second of CPU time"},
    {"page_faults_per_second", R"(page\-faults * 1e9 / task\-clock)", "/sec", "Rates",
     "Page faults in each second of CPU time"},
};

std::vector<MetricDefinition> define(std::span<const GenericRule> rules) {
  std::vector<MetricDefinition> definitions;
  for (const GenericRule& rule : rules) {
    definitions.push_back({.name = std::string{rule.name},
                           .expression = std::string{rule.expression},
                           .description = std::string{rule.description},
                           .unit = std::string{rule.unit},
                           .scale = rule.unit == "%" ? 100.0 : 1.0});
    if (!rule.group.empty()) definitions.back().groups.emplace_back(rule.group);
  }
  return definitions;
}

// Shares of the pipeline's slots: retiring, bad speculation, front end and back end.
using TopDown = std::array<std::string, 4>;

TopDown from_shares() {
  TopDown formulas = {R"(topdown\-retiring)", R"(topdown\-bad\-spec)", R"(topdown\-fe\-bound)",
                      R"(topdown\-be\-bound)"};
  const std::string total = join(formulas, " + ");
  for (std::string& formula : formulas) str_append(formula, " / ({})", total);
  return formulas;
}

TopDown from_bubbles() {
  const auto slots = [](std::string_view name) {
    return str_format(R"((topdown\-{0} * event_scale(topdown\-{0})))", name);
  };
  const std::string total = slots(R"(total\-slots)");
  const std::string retired = slots(R"(slots\-retired)");
  const std::string spent = slots(R"(slots\-issued)") + " + " + slots(R"(recovery\-bubbles)");
  const std::string starved = slots(R"(fetch\-bubbles)");
  return {retired + " / " + total, str_format("({} - {}) / {}", spent, retired, total),
          starved + " / " + total, str_format("1 - ({} + {}) / {}", spent, starved, total)};
}

TopDown from_arm_slots(unsigned width) {
  const std::string total = str_format("({} * cpu_cycles)", width);
  const std::string used = str_format("(1 - stall_slot / {})", total);
  return {"op_retired / op_spec * " + used, "(1 - op_retired / op_spec) * " + used,
          "stall_slot_frontend / " + total, "stall_slot_backend / " + total};
}

// By the codes of AMD's processor programming references, as the kernel names none of them.
TopDown from_amd_dispatch(unsigned width) {
  const auto event = [](std::string_view code, std::string_view mask) {
    return str_format(R"(cpu@event\={}\,umask\={}@)", code, mask);
  };
  const std::string total = str_format(" / ({} * {})", width, event("0x76", "0"));
  const std::string retired = event("0xc1", "0");
  return {retired + total, str_format("({} - {}){}", event("0xaa", "0x7"), retired, total),
          event("0x1a0", "0x1") + total, event("0x1a0", "0x1e") + total};
}

std::optional<TopDown> top_down_for(const Pmu& core, const PmuCatalog& pmus) {
  const auto has = [&](std::string_view event) {
    return state_of(core).own_event(event).has_value();
  };
  if (has("topdown-retiring")) return from_shares();
  if (has("topdown-total-slots")) return from_bubbles();
  const auto slots = core.capabilities().find("slots");
  if (slots != core.capabilities().end() && has("stall_slot_frontend") && has("op_retired"))
    if (const unsigned width = parse_integer<unsigned>(slots->second).value_or(0))
      return from_arm_slots(width);
  if (id_matches("AuthenticAMD-25-[167A][0-9A-F](-.*)?", pmus.cpu_id(), {}))
    return from_amd_dispatch(6);
  if (id_matches("AuthenticAMD-26-.*", pmus.cpu_id(), {})) return from_amd_dispatch(8);
  return std::nullopt;
}

std::vector<MetricDefinition> built_in_metrics() {
  std::vector<MetricDefinition> all = define(generic_rules);
  for (MetricDefinition& definition : define(named_rules)) all.push_back(std::move(definition));
  return all;
}

std::vector<MetricDefinition> top_down_metrics(const PmuCatalog& pmus) {
  constexpr std::string_view parts[][3] = {
      {"tma_retiring", "0.7", "Pipeline slots that did useful work"},
      {"tma_bad_speculation", "0.15", "Pipeline slots wasted on wrong guesses"},
      {"tma_frontend_bound", "0.15", "Pipeline slots for which no instruction was delivered"},
      {"tma_backend_bound", "0.2", "Pipeline slots that waited for data or an execution unit"},
  };
  std::vector<MetricDefinition> definitions;
  for (const Pmu& core : pmus.cores()) {
    const auto formulas = top_down_for(core, pmus);
    for (size_t part = 0; formulas && part < formulas->size(); part++)
      definitions.push_back({.name = std::string{parts[part][0]},
                             .expression = (*formulas)[part],
                             .description = std::string{parts[part][2]},
                             .groups = {"TopdownL1"},
                             .unit = "%",
                             .scale = 100,
                             .threshold = str_format("{} > {}", parts[part][0], parts[part][1]),
                             .pmu = core.is_hybrid() ? core.name() : ""});
  }
  return definitions;
}

}  // namespace

std::vector<MetricDefinition> generic_metrics() { return define(generic_rules); }

std::vector<MetricDefinition> list_metrics(const PmuCatalog& pmus) {
  std::map<std::pair<std::string, std::string>, MetricDefinition> by_name;
  for (const auto& source : {pmus.table_metrics(), built_in_metrics(), top_down_metrics(pmus)}) {
    for (MetricDefinition definition : source) {
      // With a hybrid CPU's small cores turned off, the big cores' PMU has the usual name.
      if (definition.pmu == "cpu_core" && pmus.find("cpu")) definition.pmu.clear();
      if (definition.pmu.empty() || pmus.find(definition.pmu))
        by_name.try_emplace({to_lower(definition.name), definition.pmu}, definition);
    }
  }
  std::vector<MetricDefinition> all;
  for (auto& entry : by_name) all.push_back(std::move(entry.second));
  return all;
}

}  // namespace libprof::inline v1
