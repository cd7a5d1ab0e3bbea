#include "libprof/sampling/event_choice.hpp"

#include <algorithm>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/event/state.hpp"
#include "libprof/opening/trial.hpp"
#include "libprof/pmu/state.hpp"

namespace libprof::inline v1 {
namespace {

bool machine_lacks_cycles() {
  const Availability cycles = try_event(parse_events("cycles:u")[0]);
  return cycles == Availability::absent || cycles == Availability::silent;
}

/// As perf does, so that one command works on a laptop and in a virtual machine.
Event with_clock_for_cycles(const Event& event, Opener& opener) {
  const std::optional<GenericCode>& code = state_of(event).generic;
  if (!code || code->type != PERF_TYPE_HARDWARE || code->config != PERF_COUNT_HW_CPU_CYCLES ||
      !machine_lacks_cycles())
    return event;
  Event::State state = state_of(event);
  state.encodings.erase(state.encodings.begin() + 1, state.encodings.end());
  Encoding& encoding = state.encodings[0];
  encoding = {encoding.attr, stand_in_pmu(PERF_TYPE_SOFTWARE), {}};
  encoding.attr->type = PERF_TYPE_SOFTWARE;
  encoding.attr->config = PERF_COUNT_SW_CPU_CLOCK;
  encoding.attr->precise_ip = state.modifiers.max_precise = false;
  if (std::exchange(state.head_is_pmu, false)) state.written_terms.clear();
  state.head = "cpu-clock";
  state.recognise_attr();
  if (!state.has_own_name) {
    state.name = make_event(state).to_string();
    state.name_ends_in_modifiers = state.name != state.head;
  }
  opener.note(Warning::Kind::event_changed,
              str_format("this machine does not count cycles, so cpu-clock is sampled in place of "
                         "'{}', with periods in nanoseconds",
                         printable(event.name())));
  return make_event(std::move(state));
}

Fit worst_fit(const EventGroup& group) {
  Fit worst = Fit::yes;
  for (const std::vector<Event>& part : split_by_pmu(group)) {
    std::vector<OpenRequest> members;
    for (const Event& event : part)
      if (!event.tool() && event.encodings()[0].pmu.is_core())
        members.push_back(counting_request(event, event.encodings()[0]));
    if (members.size() > 1) worst = std::max(worst, try_group(members, true));
  }
  return worst;
}

bool is_only_on_offline_cores(const Event& event) {
  return event.encodings().size() == 1 && is_offline(event.encodings()[0].pmu);
}

}  // namespace

// PEBS and IBS give the address of an instruction that ran before the interrupt, at which the stack
// is read. By then the innermost frames may be gone, so stacks are best without precision.
std::optional<EventList> default_hardware_event(const SamplerOptions& options) {
  if (machine_lacks_cycles()) return std::nullopt;
  const CallGraph::Mode mode = options.call_graph.mode;
  const bool reads_stack = mode != CallGraph::Mode::none && mode != CallGraph::Mode::lbr;
  return parse_events(reads_stack ? "cycles" : "cycles:P");
}

EventList fit_to_machine(const EventList& events, Opener& opener) {
  EventList fitted;
  for (EventGroup group : on_capable_cores(events, opener).groups()) {
    std::erase_if(group.events, [&](const Event& event) {
      if (is_only_on_offline_cores(event))
        opener.note(Warning::Kind::event_unavailable,
                    str_format("'{}' is left out, since all CPUs of its kind are offline",
                               printable(event.name())));
      return is_only_on_offline_cores(event);
    });
    for (Event& event : group.events) event = with_clock_for_cycles(event, opener);
    const bool fits = group.events.size() < 2 || worst_fit(group) <= Fit::unknown;
    if (!fits && !group.weak)
      fail(std::errc::invalid_argument,
           "cannot sample the group of '{}': its {} events need more counters than the PMU has "
           "free, so it would never be scheduled; split the group, or free the watchdog's counter "
           "with 'sudo sysctl kernel.nmi_watchdog=0'",
           printable(group.events[0].name()), group.events.size());
    if (!fits)
      opener.note(Warning::Kind::event_changed,
                  "a weak group does not fit the PMU, so its events are sampled apart");
    if (fits && group.forced)
      fitted.append_group(group.events, group.weak, group.name);
    else
      fitted.append(EventList{group.events});
  }
  if (fitted.empty())
    fail(std::errc::no_such_device,
         "cannot sample '{}': all CPUs of its kind are offline; name no PMU, or bring them online",
         printable(events[0].name()));
  return fitted;
}

std::vector<std::vector<Event>> split_by_pmu(const EventGroup& group) {
  const auto is_particular = [](const Event& event) {
    return event.encodings().size() > 1 || (!event.tool() && event.encodings()[0].pmu.is_hybrid());
  };
  std::vector<uint32_t> types;
  for (const Event& event : group.events)
    for (const Encoding& encoding : event.encodings())
      if (is_particular(event) && !std::count(types.begin(), types.end(), encoding.pmu.type()))
        types.push_back(encoding.pmu.type());
  if (types.empty()) return {group.events};

  std::vector<std::vector<Event>> parts(types.size());
  for (size_t i = 0; i < types.size(); i++)
    for (const Event& event : group.events)
      for (const Event& part : event.unmerged())
        if (!is_particular(event) || part.encodings()[0].pmu.type() == types[i])
          parts[i].push_back(part);
  return parts;
}

}  // namespace libprof::inline v1
