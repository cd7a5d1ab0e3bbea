#include "libprof/counting/counter_plan.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "libprof/base/fail.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

using Member = PlannedGroup::Member;

/// The kernel refuses a group whose read is larger than 16 KiB, and opens members in linear time.
constexpr size_t largest_group = 256;
/// What every core PMU has free, with the NMI watchdog on.
constexpr size_t surely_free_counters = 3;

Member member_of(size_t row, const Event& event, const Encoding& encoding) {
  if (event.modifiers().retire_latency)
    fail(std::errc::not_supported,
         "cannot count '{}': retire latencies (R) are not measured; leave that modifier out",
         printable(event.name()));
  Member member{row, &encoding, {.name = event.name(), .attr = encoding.attr}};
  member.request.best_precision = event.modifiers().max_precise;
  member.request.may_exclude_kernel = !event.modifiers().privilege_chosen;
  member.request.filter = event.terms().filter;
  member.request.tracepoint = event.tracepoint();
  member.request.pmu = encoding.pmu;
  Attr& attr = member.request.attr;
  if (member.request.best_precision) attr->precise_ip = 3;
  if (encoding.pmu.lacks(PmuFeature::exclude_guest) && !event.modifiers().guest_chosen)
    attr->exclude_guest = 0;
  attr->sample_period = attr->freq = 0;
  attr->read_format =
      PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  return member;
}

bool share_a_pmu(const Encoding& a, const Encoding& b) {
  return a.cpus == b.cpus && is_software(a) == is_software(b) &&
         (is_software(a) || a.pmu.type() == b.pmu.type());
}

bool stands_alone(const Member& member) {
  return member.request.attr->pinned || member.request.attr->exclusive;
}

/// Intel's top-down events open only in a group that `slots` leads.
bool must_lead(const Member& member) {
  const Attr& attr = member.request.attr;
  return attr->type == PERF_TYPE_RAW && attr->config == 0x400;
}

/// One group for each PMU. Software events stay with the others, if those are on one core PMU.
std::vector<PlannedGroup> by_pmu(const std::vector<Member>& members, bool keep_software) {
  std::vector<PlannedGroup> groups;
  size_t hardware = 0;
  for (const Member& member : members) {
    auto group = std::find_if(groups.begin(), groups.end(), [&](const PlannedGroup& other) {
      return share_a_pmu(other.principal(), *member.encoding);
    });
    if (group == groups.end()) {
      group = groups.emplace(groups.end());
      hardware += !is_software(*member.encoding);
    }
    group->members.push_back(member);
  }
  PlannedGroup whole{members};
  const bool mixes = keep_software && groups.size() == 2 && hardware == 1 &&
                     !whole.principal().pmu.is_uncore() && !whole.principal().pmu.is_hybrid() &&
                     std::all_of(groups.begin(), groups.end(), [](const PlannedGroup& group) {
                       return !is_software(group.principal()) || group.principal().cpus.empty();
                     });
  return mixes ? std::vector{whole} : groups;
}

void pack(const std::vector<Member>& members, const FitTest& fit, std::vector<PlannedGroup>& plan) {
  const auto fits = [&](const std::vector<Member>& group) {
    return group.size() <= largest_group &&
           std::none_of(group.begin() + 1, group.end(), must_lead) &&
           (is_software(*group[0].encoding) || group.size() == 1 || fit(group) == Fit::yes);
  };
  if (fits(members)) return plan.push_back({members});
  plan.emplace_back();
  for (const Member& member : members) {
    plan.back().members.push_back(member);
    if (fits(plan.back().members)) continue;
    plan.back().members.pop_back();
    plan.push_back({{member}});
  }
}

void refuse_group(const PlannedGroup& group, std::vector<CountRow>& rows) {
  for (const Member& member : group.members)
    rows[member.row].failure.emplace(
        std::errc::no_space_on_device,
        str_format("'{}' was not counted: its group of {} needs more counters than the PMU has; "
                   "split the group, or drop the braces to multiplex its events",
                   printable(member.request.name), group.members.size()));
}

/// Software events follow the hardware ones, so that the leader stays a hardware event.
void mix_software_in(std::vector<PlannedGroup>& plan) {
  if (plan.size() != 2 || plan[0].forced || plan[1].forced) return;
  const size_t software = is_software(plan[0].principal()) ? 0 : 1;
  std::vector<Member> members = plan[1 - software].members;
  members.insert(members.end(), plan[software].members.begin(), plan[software].members.end());
  if (std::none_of(members.begin(), members.end(), stands_alone) &&
      is_software(plan[software].principal()) && by_pmu(members, true).size() == 1)
    plan = {{members}};
}

bool has_run(const std::vector<Descriptor>& group) {
  std::vector<uint64_t> words(3 + group.size());
  const auto time_running = [&] {
    return read(group[0].get(), words.data(), words.size() * 8) > 0 ? words[2] : 0;
  };
  // The leader keeps the time for which it ran alone.
  const uint64_t before = time_running();
  ioctl(group[0].get(), PERF_EVENT_IOC_ENABLE, 0);
  const bool ran = time_running() > before;
  ioctl(group[0].get(), PERF_EVENT_IOC_DISABLE, 0);
  return ran;
}

}  // namespace

bool is_software(const Encoding& encoding) {
  const PmuKind kind = encoding.pmu.kind();
  return kind == PmuKind::software || kind == PmuKind::tracepoint || kind == PmuKind::breakpoint;
}

const Encoding& PlannedGroup::principal() const {
  for (const Member& member : members)
    if (!is_software(*member.encoding)) return *member.encoding;
  return *members.front().encoding;
}

// The kernel checks a group against an empty PMU, and on arm64 overlooks a disabled leader. So a
// group may open and never run, as when the NMI watchdog holds a counter: only running it tells.
Fit try_on_pmu(std::span<const Member> members) {
  Opener opener{Target::this_thread()};
  std::vector<Descriptor> group;
  bool leader_runs = false;
  for (const Member& member : members) {
    const Encoding& encoding = *member.encoding;
    if (is_software(encoding)) continue;
    const Place place = encoding.pmu.is_uncore() && !encoding.cpus.empty()
                            ? Place{.cpu = *encoding.cpus.begin()}
                            : opener.places().threads().front();
    OpenRequest request = member.request;
    request.attr->pinned = request.attr->exclusive = 0;
    opener.prepare(request.attr, group.empty());
    if (Descriptor fd = opener.try_open(request, place, group.empty() ? -1 : group[0].get())) {
      group.push_back(std::move(fd));
      if (group.size() == 1) leader_runs = has_run(group);
    } else if (!group.empty() && errno != EMFILE && opener.try_open(request, place)) {
      return Fit::refused;
    }
  }
  // The leader alone may not run either: this thread is on another kind of core, or the PMU is
  // busy.
  const bool runs = leader_runs ? has_run(group) : group.size() <= surely_free_counters;
  return runs ? Fit::yes : Fit::never_runs;
}

std::vector<PlannedGroup> plan_groups(const EventList& events, std::vector<CountRow>& rows,
                                      bool mix, const FitTest& fit) {
  std::vector<PlannedGroup> plan;
  std::vector<Member> loose;
  for (const EventGroup& written : events.groups()) {
    std::vector<Member> members;
    for (size_t row = written.first; row < written.first + written.events.size(); row++)
      for (const Encoding& encoding : rows[row].event.encodings())
        if (!rows[row].failure) members.push_back(member_of(row, rows[row].event, encoding));
    if (members.empty()) continue;
    if (!written.forced && !stands_alone(members[0])) {
      loose.insert(loose.end(), members.begin(), members.end());
      continue;
    }
    for (PlannedGroup& group : by_pmu(members, true)) {
      group.forced = true;
      const bool trivial = group.members.size() == 1 || is_software(group.principal());
      const Fit answer = trivial ? Fit::yes : fit(group.members);
      if (answer != Fit::yes && written.weak)
        loose.insert(loose.end(), group.members.begin(), group.members.end());
      else if (answer == Fit::refused)
        refuse_group(group, rows);
      else
        plan.push_back(std::move(group));
    }
  }
  if (!loose.empty())
    for (const PlannedGroup& group : by_pmu(loose, false)) pack(group.members, fit, plan);
  if (mix) mix_software_in(plan);

  std::map<uint32_t, size_t> passes;
  for (PlannedGroup& group : plan) {
    if (!is_software(group.principal())) group.pass = passes[group.principal().pmu.type()]++;
    for (const Member& member : group.members) rows[member.row].group_size = group.members.size();
  }
  return plan;
}

}  // namespace libprof::inline v1
