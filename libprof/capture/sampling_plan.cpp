#include "libprof/capture/sampling_plan.hpp"

#include <algorithm>
#include <bit>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/event/generic.hpp"
#include "libprof/event/terms.hpp"
#include "libprof/record/layout.hpp"

namespace libprof::inline v0 {
namespace {

constexpr uint64_t default_frequency = 4000;
/// Just off 1,000, so as not to keep step with a program's own timers.
constexpr uint64_t profiler_frequency = 999;
constexpr uint32_t default_dwarf_stack = 8192;
constexpr uint32_t default_unwind_stack = 32768;

// Other readers expect every register that the kernel gives for a 64-bit task. On arm64 the link
// register names the caller of a function that has no frame record.
#if defined(__aarch64__)
constexpr uint64_t dwarf_registers = 0x1ffffffff;
constexpr uint64_t frame_pointer_registers = uint64_t{1} << 30;
#else
constexpr uint64_t dwarf_registers = 0xff0fff;
constexpr uint64_t frame_pointer_registers = 0;
#endif

bool is_tracepoint(const Encoding& encoding) {
  return encoding.attr->type == PERF_TYPE_TRACEPOINT || encoding.pmu.kind() == PmuKind::tracepoint;
}

[[noreturn]] void refuse(const Event& event, std::string_view reason) {
  fail(std::errc::invalid_argument, "cannot sample '{}': {}", printable(event.name()), reason);
}

void check_options(const SamplerOptions& options) {
  if (options.frequency && options.period)
    fail(std::errc::invalid_argument,
         "a frequency (-F) and a period (-c) are both given; give one");
  if (options.frequency == 0U || options.period == 0U || options.period > uint64_t{INT64_MAX})
    fail(std::errc::invalid_argument, "the frequency or period must be from 1 to {}", INT64_MAX);
  if (options.user_only && options.kernel_only)
    fail(std::errc::invalid_argument, "only user space and only the kernel is nothing; choose one");
}

void check_event(const Event& event) {
  const EventTerms& terms = event.terms();
  if (event.encodings().empty()) refuse(event, "it is no kernel event; count it with libprof-stat");
  if (terms.aux_output || !terms.aux_action.empty() || terms.aux_sample_size ||
      !terms.driver_config.empty() || event.encodings()[0].pmu.is_auxtrace())
    refuse(event, "libprof does not record AUX areas, such as Intel PT's; use perf record");
  if (terms.max_events) refuse(event, "the term 'nr' is not supported; leave it out");
  if (terms.ratio_to_prev) refuse(event, "the term 'ratio-to-prev' is not supported; use 'period'");
}

// The kernel reads the probe's path again for each new task, from that task's memory.
void check_inheritance(const Event& event, const Attr& attr) {
  if (!attr->inherit || attr->type < PERF_TYPE_MAX || attr->config1 == 0) return;
  for (const std::string pmu : {"uprobe", "kprobe"})
    if (read_value("/sys/bus/event_source/devices/" + pmu + "/type") == std::to_string(attr->type))
      refuse(event, "an inherited event of the " + pmu +
                        " PMU makes the target's fork and pthread_create fail; define the probe in "
                        "tracefs, or turn inheritance off");
}

void set_rate(Attr& attr, const Event& event, const SamplerOptions& options, Opener& opener) {
  const auto choose = [&attr](std::optional<uint64_t> frequency, std::optional<uint64_t> period) {
    if (!frequency && !period) return false;
    attr->freq = !period;
    attr->sample_period = period ? *period : *frequency;
    return true;
  };
  const bool profiles = options.frequency == profilers_default_rate;
  const bool chosen = choose(event.terms().frequency, event.terms().period) ||
                      (!profiles && choose(options.frequency, options.period)) ||
                      attr->sample_period != 0;
  if (!chosen && (is_tracepoint(event.encodings()[0]) || attr->type == PERF_TYPE_BREAKPOINT))
    choose({}, 1);
  else if (!chosen)
    choose(profiles ? profiler_frequency : default_frequency, {});
  if (!attr->freq) return;

  const auto limit = parse_integer<uint64_t>(
      read_value("/proc/sys/kernel/perf_event_max_sample_rate").value_or(""));
  if (!limit || attr->sample_freq <= *limit) return;
  if (attr->sample_freq != SamplerOptions::highest_frequency)
    opener.note(
        str_format("sampling at {} Hz, the kernel's limit, in place of {} Hz; 'sudo sysctl "
                   "kernel.perf_event_max_sample_rate=N' raises it",
                   *limit, uint64_t{attr->sample_freq}));
  attr->sample_freq = *limit;
}

CallGraph call_graph_of(const Event& event, const SamplerOptions& options) {
  const EventTerms& terms = event.terms();
  CallGraph graph = terms.call_graph.value_or(options.call_graph);
  if (terms.max_stack) graph.max_stack = terms.max_stack;
  if (terms.max_stack && graph.mode == CallGraph::Mode::none) graph.mode = CallGraph::Mode::fp;
  if (terms.stack_size) graph.stack_size = terms.stack_size;
  return graph;
}

void set_call_graph(Attr& attr, const Event& event, const SamplerOptions& options) {
  const CallGraph graph = call_graph_of(event, options);
  if (graph.mode == CallGraph::Mode::none) return;

  attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
  attr->sample_max_stack = graph.max_stack.value_or(0);
  attr->exclude_callchain_user = graph.mode != CallGraph::Mode::fp;
  if (graph.mode == CallGraph::Mode::fp) {
    attr->sample_regs_user |= frame_pointer_registers;
    attr.set_flag(Attr::Flag::defer_callchain, graph.defer);
    attr.set_flag(Attr::Flag::defer_output, graph.defer);
  } else if (graph.mode == CallGraph::Mode::lbr) {
    if (attr->branch_sample_type)
      refuse(event, "the branch records hold either calls or a branch filter's; choose one");
    attr->branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK |
                               PERF_SAMPLE_BRANCH_NO_CYCLES | PERF_SAMPLE_BRANCH_NO_FLAGS;
  } else {
    const bool dwarf = graph.mode == CallGraph::Mode::dwarf;
    attr->sample_type |= PERF_SAMPLE_STACK_USER;
    attr->sample_regs_user |= dwarf_registers;
    attr->sample_stack_user = checked_stack_size(
        graph.stack_size.value_or(dwarf ? default_dwarf_stack : default_unwind_stack));
    // Other unwinders find a binary's base address by its first mapping, which holds no code.
    attr->mmap_data |= dwarf;
  }
}

void set_fields(Attr& attr, const Event& event, const SamplerOptions& options) {
  const Encoding& encoding = event.encodings()[0];
  attr->sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID | options.sample_fields;
  if (event.terms().time.value_or(true)) attr->sample_type |= PERF_SAMPLE_TIME;
  if (is_tracepoint(encoding)) attr->sample_type |= PERF_SAMPLE_RAW | PERF_SAMPLE_CPU;
  // With this field, what the kernel counts in software is sampled every time, whatever its period.
  if (attr->freq || attr->sample_period == 1 || is_clock(attr) || encoding.pmu.is_core())
    attr->sample_type |= PERF_SAMPLE_PERIOD;
  attr->mmap_data |= (attr->sample_type & PERF_SAMPLE_ADDR) != 0;
  attr->branch_sample_type |= event.terms().branch_filter.value_or(options.branch_filter);
  attr->sample_regs_user |= options.user_registers;
  attr->sample_regs_intr |= options.interrupt_registers;
  set_call_graph(attr, event, options);
  if (attr->branch_sample_type) attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
  if (attr->sample_regs_user) attr->sample_type |= PERF_SAMPLE_REGS_USER;
  if (attr->sample_regs_intr) attr->sample_type |= PERF_SAMPLE_REGS_INTR;
}

PlannedEvent plan_event(const Event& event, bool leads, const SamplerOptions& options,
                        Opener& opener) {
  Attr attr = event.encodings()[0].attr;
  opener.prepare(attr, leads, options.enabled);
  if (const auto inherit = event.terms().inherit; inherit && !opener.target().system_wide())
    attr->inherit = *inherit;
  if (!attr->inherit) attr.set_flag(Attr::Flag::inherit_thread, false);
  check_inheritance(event, attr);

  set_rate(attr, event, options, opener);
  set_fields(attr, event, options);
  if (opener.target().system_wide()) attr->sample_type |= PERF_SAMPLE_CPU;
  attr->sample_id_all = true;
  attr->read_format |= PERF_FORMAT_ID | read_format_lost;
  if (options.thread_counts) {
    attr->inherit_stat = true;
    attr->read_format |= PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  }
  attr->use_clockid = options.clock.has_value();
  attr->clockid = options.clock.value_or(0);
  attr->write_backward = event.terms().overwrite.value_or(options.overwrite);
  if (options.user_only || options.kernel_only) {
    attr->exclude_kernel = options.user_only;
    attr->exclude_user = options.kernel_only;
  }
  return {.event = event,
          .request = {.name = event.name(),
                      .attr = attr,
                      .best_precision = event.modifiers().max_precise,
                      .may_exclude_kernel = !event.modifiers().privilege_chosen,
                      .filter = event.terms().filter,
                      .tracepoint = event.tracepoint()},
          .call_graph_mode = call_graph_of(event, options).mode};
}

/// `:S`: the leader alone takes samples, and they hold the counts of the whole group.
void sample_by_leader(std::span<PlannedEvent> group) {
  const Attr leader = group[0].request.attr;
  for (PlannedEvent& member : group) {
    Attr& attr = member.request.attr;
    attr->sample_type |= PERF_SAMPLE_READ;
    if (group.size() > 1) attr->read_format |= PERF_FORMAT_GROUP;
    if (&member == group.data()) continue;
    member.call_graph_mode = group[0].call_graph_mode;
    attr->freq = false;
    attr->sample_period = 0;
    attr->sample_type |= leader->sample_type & ~uint64_t{PERF_SAMPLE_BRANCH_STACK};
    attr->sample_type &= ~uint64_t{PERF_SAMPLE_BRANCH_STACK};
    attr->branch_sample_type = 0;
    attr->sample_regs_user |= leader->sample_regs_user;
    attr->sample_regs_intr |= leader->sample_regs_intr;
  }
}

/// The events of a group that can be one kernel group with `pmu`'s.
std::vector<Event> members_on(const EventGroup& group, const Pmu& pmu) {
  std::vector<Event> members;
  for (const Event& event : group.events)
    for (const Event& part : event.unmerged()) {
      const Pmu& own = part.encodings()[0].pmu;
      if (own.type() == pmu.type() ||
          (event.encodings().size() == 1 && !(own.is_hybrid() && pmu.is_hybrid())))
        members.push_back(part);
    }
  return members;
}

void plan_group(SamplingPlan& plan, const EventGroup& group, const SamplerOptions& options,
                Opener& opener) {
  for (const Event& event : group.events) check_event(event);
  const Event& widest = *std::max_element(
      group.events.begin(), group.events.end(),
      [](const Event& a, const Event& b) { return a.encodings().size() < b.encodings().size(); });
  for (const Encoding& encoding : widest.encodings()) {
    const size_t leader = plan.events.size();
    CpuList cpus;
    for (const Event& event :
         widest.encodings().size() == 1 ? group.events : members_on(group, encoding.pmu)) {
      plan.events.push_back(plan_event(event, plan.events.size() == leader, options, opener));
      plan.events.back().leader = leader;
      if (cpus.empty()) cpus = event.encodings()[0].cpus;
    }
    plan.events[leader].cpus = cpus;
    plan.events[leader].group_name = group.name;
    plan.events[leader].primary = group.first == 0;
    if (plan.events[leader].event.modifiers().sample_read)
      sample_by_leader(std::span{plan.events}.subspan(leader));
  }
}

OpenRequest plan_tracker(SamplingPlan& plan, const SamplerOptions& options, Opener& opener) {
  const Attr& first = plan.events[0].request.attr;
  Attr attr;
  opener.prepare(attr, true);
  attr->type = PERF_TYPE_SOFTWARE;
  attr->config = PERF_COUNT_SW_DUMMY;
  attr->exclude_kernel = attr->exclude_hv = true;
  attr->sample_id_all = true;
  attr->sample_type =
      first->sample_type & (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
                            PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER);
  attr->read_format = PERF_FORMAT_TOTAL_TIME_RUNNING | read_format_lost;
  attr->use_clockid = first->use_clockid;
  attr->clockid = first->clockid;
  attr->mmap = attr->mmap2 = attr->comm = attr->comm_exec = attr->task = attr->ksymbol = true;
  attr->namespaces = options.namespaces;
  attr.set_flag(Attr::Flag::build_id);
  for (PlannedEvent& event : plan.events) {
    Attr& own = event.request.attr;
    attr->mmap_data |= own->mmap_data;
    attr->inherit |= own->inherit;
    own->mmap = own->mmap2 = own->mmap_data = own->comm = own->task = false;
  }
  return {.name = options.namespaces ? "namespace records" : "thread and mapping records",
          .attr = attr};
}

void size_rings(SamplingPlan& plan) {
  double bytes_per_second = 0;
  for (const PlannedEvent& event : plan.events) {
    const Attr& attr = event.request.attr;
    if (attr->sample_period == 0) continue;
    const size_t words = 1 + std::popcount(attr->sample_type) +
                         std::popcount(attr->sample_regs_user) +
                         std::popcount(attr->sample_regs_intr) +
                         (attr->sample_type & PERF_SAMPLE_CALLCHAIN ? 64 : 0) +
                         (attr->sample_type & PERF_SAMPLE_BRANCH_STACK ? 3 * 32 : 0);
    const size_t size = std::min<size_t>(8 * words + attr->sample_stack_user, 65528);
    plan.largest_sample = std::max(plan.largest_sample, size);
    constexpr double unknown_rate = 100'000;
    const double rate = attr->freq ? static_cast<double>(attr->sample_freq)
                                   : 1e9 / time_per_sample(attr).value_or(1e9 / unknown_rate);
    bytes_per_second += rate * static_cast<double>(size);
  }
  // The reader is woken when half is full, and may then be kept waiting for an eighth of a second.
  plan.suitable_ring = std::bit_ceil(
      static_cast<size_t>(std::clamp<double>(bytes_per_second / 4, 512 << 10, 32 << 20)));
}

}  // namespace

std::optional<double> time_per_sample(const Attr& attr) {
  constexpr double shortest_timer = 10'000;
  const auto rate = static_cast<double>(attr->sample_period);
  if (rate == 0) return std::nullopt;
  if (is_clock(attr)) return std::max(attr->freq ? 1e9 / rate : rate, shortest_timer);
  const bool cycles = attr->type == PERF_TYPE_HARDWARE &&
                      static_cast<uint32_t>(attr->config) == PERF_COUNT_HW_CPU_CYCLES;
  if (cycles && attr->freq) return 1e9 / rate;
  return std::nullopt;
}

SamplingPlan plan_sampling(const EventList& events, const SamplerOptions& options, Opener& opener) {
  check_options(options);
  SamplingPlan plan;
  for (const EventGroup& group : events.groups()) plan_group(plan, group, options, opener);
  plan.overwrite = plan.events[0].request.attr->write_backward;
  for (PlannedEvent& event : plan.events) {
    Attr& attr = event.request.attr;
    if (attr->write_backward != plan.overwrite)
      refuse(event.event, "either all events overwrite their ring or none does; use --overwrite");
    if (plan.events.size() > 1) attr->sample_type |= PERF_SAMPLE_IDENTIFIER;
    if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
      attr->exclude_callchain_kernel |= attr->exclude_kernel;
    attr->context_switch = event.primary && options.context_switches;
  }
  plan.tracker = plan_tracker(plan, options, opener);
  size_rings(plan);
  return plan;
}

}  // namespace libprof::inline v0
