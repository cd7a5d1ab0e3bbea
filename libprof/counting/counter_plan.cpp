#include "libprof/counting/counter_plan.hpp"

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

Member member_of(size_t row, const Event& event, const Encoding& encoding) {
  if (event.modifiers().retire_latency)
    fail(std::errc::not_supported,
         "cannot count '{}': retire latencies (R) are not measured; leave that modifier out",
         printable(event.name()));
  return {row, &encoding, counting_request(event, encoding)};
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

}  // namespace

const Encoding& PlannedGroup::principal() const {
  for (const Member& member : members)
    if (!is_software(*member.encoding)) return *member.encoding;
  return *members.front().encoding;
}

Fit try_on_pmu(std::span<const Member> members) {
  std::vector<OpenRequest> requests;
  for (const Member& member : members) requests.push_back(member.request);
  return try_group(requests);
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
