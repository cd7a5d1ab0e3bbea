// Top-down analysis divides the pipeline's issue slots by what became of them. Each family of cores
// counts that with other events, so each has a function here that gives the shares as formulas.

#include "libprof/metric/top_down.hpp"

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/pmu/state.hpp"
#include "libprof/pmu/vendor.hpp"

namespace libprof::inline v1 {
namespace {

/// Formulas for fractions of all slots. Empty for what the core cannot tell.
struct SlotShares {
  std::string retiring{};
  std::string bad_speculation{};
  std::string frontend{};
  std::string backend{};
  std::string smt_contention{};

  // Level 2 splits each of the four level 1 categories in two. These give one part of each, and the
  // other part is the remainder.
  std::string heavy_operations{};
  std::string branch_mispredicts{};
  std::string fetch_latency{};
  std::string memory{};

  bool replace_tables = false;
};

std::string over(const std::string& part, const std::string& whole) {
  return str_format("({}) / ({})", part, whole);
}

/// Events of different groups are counted at different times, so a difference can fall below zero.
std::string less(const std::string& whole, const std::string& part) {
  return whole.empty() || part.empty() ? "" : str_format("max({} - ({}), 0)", whole, part);
}

std::string x86_event(unsigned code, unsigned umask, unsigned cmask = 0) {
  return str_format(R"(cpu@event\={:#x}\,umask\={:#x}{}@)", code, umask,
                    cmask ? str_format(R"(\,cmask\={})", cmask) : "");
}

bool kernel_names(const Pmu& core, std::string_view event) {
  return state_of(core).own_event(event).has_value();
}

/// Intel since Ice Lake, and its E cores: an event for each share.
SlotShares from_intel_shares(const Pmu& core) {
  const auto share = [](std::string_view event) {
    return str_format(R"(topdown\-{} / (topdown\-retiring + topdown\-bad\-spec + )"
                      R"(topdown\-fe\-bound + topdown\-be\-bound))",
                      event);
  };
  SlotShares shares{share("retiring"), share(R"(bad\-spec)"), share(R"(fe\-bound)"),
                    share(R"(be\-bound)")};
  if (kernel_names(core, "topdown-mem-bound")) {
    shares.heavy_operations = share(R"(heavy\-ops)");
    shares.branch_mispredicts = share(R"(br\-mispredict)");
    shares.fetch_latency = share(R"(fetch\-lat)");
    shares.memory = share(R"(mem\-bound)");
  }
  return shares;
}

/// The same cores under a hypervisor that hides the PERF_METRICS register, which the vendor's
/// formulas need. General counters can count the slots too.
SlotShares from_intel_general_counters(bool has_level_2) {
  // An event that the hypervisor filters opens, and counts 0. No program has 0 of these.
  const auto unfiltered = [](const std::string& event) {
    return str_format("({0} if {0} > 0 else NaN)", event);
  };
  const std::string slots = x86_event(0xa4, 0x1);                               // TOPDOWN.SLOTS_P
  SlotShares shares{.retiring = over(unfiltered(x86_event(0xc2, 0x2)), slots),  // UOPS_RETIRED
                    .frontend = over(unfiltered(x86_event(0x9c, 0x1)), slots),  // IDQ_BUBBLES
                    .backend = over(unfiltered(x86_event(0xa4, 0x2)), slots),
                    .replace_tables = true};
  shares.bad_speculation =
      less("1", shares.retiring + " + " + shares.frontend + " + " + shares.backend);
  if (has_level_2) {
    constexpr unsigned width = 6;
    shares.heavy_operations = over(unfiltered(x86_event(0xc2, 0x1)), slots);
    shares.branch_mispredicts = over(unfiltered(x86_event(0xa4, 0x8)), slots);
    shares.fetch_latency =
        over(str_format("{} * {}", width, unfiltered(x86_event(0x9c, 0x1, width))), slots);
    shares.memory = over(unfiltered(x86_event(0xa4, 0x10)), slots);
  }
  return shares;
}

/// Intel before Ice Lake: the back end is what the other three leave.
SlotShares from_intel_bubbles(const Pmu& core) {
  const auto scaled = [](std::string_view name) {
    return str_format(R"(topdown\-{0} * event_scale(topdown\-{0}))", name);
  };
  std::string slots = scaled(R"(total\-slots)");
  std::string recovery = scaled(R"(recovery\-bubbles)");

  // With SMT the kernel's two events count for both threads of the core (AnyThread), are right only
  // when summed over both, and need the right to observe whole CPUs. A thread's own slots are 4 in
  // each cycle that it has the core to itself, and 2 in the others.
  const auto whole_core = state_of(core).own_event("topdown-recovery-bubbles");
  const bool has_smt = whole_core && whole_core->terms.find("any") != std::string::npos;
  if (has_smt) {
    slots = str_format("2 * {} * (1 + {} / {})", x86_event(0x3c, 0), x86_event(0x3c, 0x2),
                       x86_event(0x3c, 0x1));
    std::vector<std::string> terms;
    for (const std::string_view term : split(whole_core->terms, ','))
      if (const size_t equals = term.find('='); !term.starts_with("any"))
        terms.push_back(equals == term.npos ? std::string{term}
                                            : std::string{term}.insert(equals, "\\"));
    recovery = str_format("4 * cpu@{}@", join(terms, "\\,"));
  }
  const std::string retired = scaled(R"(slots\-retired)");
  const std::string spent = scaled(R"(slots\-issued)") + " + " + recovery;
  const std::string starved = scaled(R"(fetch\-bubbles)");
  return {.retiring = over(retired, slots),
          .bad_speculation = over(less(spent, retired), slots),
          .frontend = over(starved, slots),
          .backend = less("1", over(spent + " + " + starved, slots)),
          .replace_tables = has_smt};
}

/// Arm cores with the slot events of Armv8.4, by the formulas of Arm's telemetry specifications.
SlotShares from_arm_slots(unsigned width, uint64_t midr) {
  constexpr uint64_t neoverse_v1 = 0x410fd400, neoverse_n2 = 0x410fd490, neoverse_v2 = 0x410fd4f0;
  const uint64_t model = midr & ~midr_revision_bits;
  // An erratum of N2 before r0p3: two events count one slot too many in each cycle.
  const char* excess = model == neoverse_n2 && midr < (neoverse_n2 | 3) ? " - cpu_cycles" : "";
  // The cycles after a mispredicted branch, which these cores count as stalls of either end.
  const bool is_n2_or_v2 = model == neoverse_n2 || model == neoverse_v2;
  const unsigned front_cycles = is_n2_or_v2 ? 1 : model == neoverse_v1 ? 4 : 0;
  const unsigned back_cycles = is_n2_or_v2 ? 3 : 0;
  const auto mispredicted = [](unsigned cycles) {
    return cycles ? str_format("{} * br_mis_pred / cpu_cycles", cycles) : "0";
  };

  const std::string slots = str_format("{} * cpu_cycles", width);
  const std::string issued = less("1", over(str_format("stall_slot{}", excess), slots));
  return {.retiring = "op_retired / op_spec * " + issued,
          .bad_speculation = str_format("{} * {} + {}", less("1", "op_retired / op_spec"), issued,
                                        mispredicted(front_cycles + back_cycles)),
          .frontend = less(over(str_format("stall_slot_frontend{}", excess), slots),
                           mispredicted(front_cycles)),
          .backend = less(over("stall_slot_backend", slots), mispredicted(back_cycles))};
}

/// AMD since Zen 4, by the codes of its processor programming references: the kernel names none.
SlotShares from_amd_dispatch(unsigned width, const std::string& pipeline_restarts) {
  const std::string slots = str_format("{} * {}", width, x86_event(0x76, 0));
  const std::string retired = x86_event(0xc1, 0);
  const std::string mispredicts = x86_event(0xc3, 0);
  SlotShares shares{
      .retiring = over(retired, slots),
      .bad_speculation = over(less(x86_event(0xaa, 0x7), retired), slots),
      .frontend = over(x86_event(0x1a0, 0x1), slots),
      .backend = over(x86_event(0x1a0, 0x1e), slots),
      .smt_contention = over(x86_event(0x1a0, 0x60), slots),
      .heavy_operations = over(x86_event(0x1c2, 0), slots),  // those from microcode
      .fetch_latency = over(str_format("{} * {}", width, x86_event(0x1a0, 0x1, width)), slots)};
  shares.branch_mispredicts = str_format("{0} * d_ratio({1}, {1} + {2})", shares.bad_speculation,
                                         mispredicts, pipeline_restarts);
  // Of the cycles in which the oldest operation is not complete, those in which it is a load.
  shares.memory = str_format("{} * d_ratio({}, {})", shares.backend, x86_event(0xd6, 0xa2),
                             x86_event(0xd6, 0x2));
  return shares;
}

SlotShares slot_shares_of(const Pmu& core) {
  if (kernel_names(core, "topdown-retiring")) return from_intel_shares(core);
  if (kernel_names(core, "topdown-total-slots")) return from_intel_bubbles(core);

  const std::string id = state_of(core).vendor->cpu_id_of(core);
  const auto slots = core.capabilities().find("slots");
  if (slots != core.capabilities().end() && kernel_names(core, "stall_slot_frontend") &&
      kernel_names(core, "op_retired"))
    if (const unsigned width = parse_integer<unsigned>(slots->second).value_or(0))
      return from_arm_slots(width, parse_integer<uint64_t>(id).value_or(0));

  if (core.name() != "cpu") return {};
  const auto is = [&](const std::string& models) { return id_matches(models + "(-.*)?", id, {}); };
  // Ice, Tiger and Rocket Lake; then Sapphire, Emerald and Granite Rapids.
  if (is("GenuineIntel-6-(6A|6C|7D|7E|8C|8D|A7)")) return from_intel_general_counters(false);
  if (is("GenuineIntel-6-(8F|CF|AD|AE)")) return from_intel_general_counters(true);
  if (is("AuthenticAMD-25-[167A][0-9A-F]")) return from_amd_dispatch(6, x86_event(0x96, 0));
  if (is("AuthenticAMD-26")) return from_amd_dispatch(8, x86_event(0x9f, 0x1));
  return {};
}

}  // namespace

TopDownMetrics top_down_metrics(const Pmu& core) {
  const SlotShares shares = slot_shares_of(core);
  const struct {
    const char* name;
    const char* parent;  // none at level 1
    std::string formula;
    double threshold;
    const char* description;
  } nodes[] = {
      {"retiring", nullptr, shares.retiring, 0.7, "did useful work"},
      {"bad_speculation", nullptr, shares.bad_speculation, 0.15, "were wasted on wrong guesses"},
      {"frontend_bound", nullptr, shares.frontend, 0.15, "the front end did not fill"},
      {"backend_bound", nullptr, shares.backend, 0.2, "waited for data or an execution unit"},
      {"smt_contention", nullptr, shares.smt_contention, 0.3, "went to the core's other thread"},
      {"heavy_operations", "retiring", shares.heavy_operations, 0.1,
       "retired microcode, or instructions of several operations"},
      {"light_operations", "retiring", less(shares.retiring, shares.heavy_operations), 0.6,
       "retired simple instructions"},
      {"branch_mispredicts", "bad_speculation", shares.branch_mispredicts, 0.1,
       "were wasted on mispredicted branches"},
      {"machine_clears", "bad_speculation", less(shares.bad_speculation, shares.branch_mispredicts),
       0.1, "were wasted on other restarts of the pipeline"},
      {"fetch_latency", "frontend_bound", shares.fetch_latency, 0.1,
       "were empty while the front end delivered nothing"},
      {"fetch_bandwidth", "frontend_bound", less(shares.frontend, shares.fetch_latency), 0.2,
       "were empty while the front end delivered too little"},
      {"memory_bound", "backend_bound", shares.memory, 0.2, "waited for the caches or memory"},
      {"core_bound", "backend_bound", less(shares.backend, shares.memory), 0.1,
       "waited for an execution unit or an operand"},
  };
  TopDownMetrics metrics{.replace_tables = shares.replace_tables};
  for (const auto& node : nodes) {
    if (node.formula.empty()) continue;
    std::vector<std::string> groups = {node.parent ? "TopdownL2" : "TopdownL1"};
    if (node.parent) groups.push_back(str_format("tma_{}_group", node.parent));
    metrics.definitions.push_back(
        {.name = str_format("tma_{}", node.name),
         .expression = node.formula,
         .description = str_format("Pipeline slots that {}", node.description),
         .groups = std::move(groups),
         .unit = "%",
         .scale = 100,
         .threshold = str_format("tma_{} > {}", node.name, node.threshold),
         .pmu = core.is_hybrid() ? core.name() : ""});
  }
  return metrics;
}

}  // namespace libprof::inline v1
