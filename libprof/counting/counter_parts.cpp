#include <array>
#include <map>
#include <set>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/counting/counter_set.hpp"

namespace libprof::inline v1 {
namespace {

using Key = std::array<int, 3>;

Key key_of(int id, Breakdown breakdown) {
  const auto topology = [&](std::string_view name) { return topology_id(id, name); };
  switch (breakdown) {
    case Breakdown::core:
      return {topology("physical_package_id"), topology("die_id"), topology("core_id")};
    case Breakdown::die:
      return {topology("physical_package_id"), topology("die_id")};
    case Breakdown::socket:
      return {topology("physical_package_id")};
    default:
      return {id};
  }
}

std::string label_of(const Key& key, Breakdown breakdown, const CounterSet& set) {
  switch (breakdown) {
    case Breakdown::cpu:
      return str_format("CPU{}", key[0]);
    case Breakdown::core:
      return str_format("S{}-D{}-C{}", key[0], key[1], key[2]);
    case Breakdown::die:
      return str_format("S{}-D{}", key[0], key[1]);
    case Breakdown::socket:
      return str_format("S{}", key[0]);
    case Breakdown::thread:
      return str_format("{}-{}", set.thread_name(key[0]), key[0]);
    default:
      return set.target().cgroup_names()[key[0]];
  }
}

}  // namespace

int topology_id(int cpu, std::string_view name) {
  const auto text = read_value(str_format("/sys/devices/system/cpu/cpu{}/topology/{}", cpu, name));
  return std::max(parse_integer<int>(text.value_or("")).value_or(0), 0);
}

std::vector<TargetPart> split_target(const CounterSet& set, Breakdown breakdown) {
  const Target& target = set.target();
  const auto require = [&](bool holds, std::string_view parts, std::string_view remedy) {
    if (!holds)
      fail(std::errc::invalid_argument, "the counts of {} cannot be split by {}; count {}",
           target.description(), parts, remedy);
  };
  int Place::* field = &Place::cpu;
  if (breakdown == Breakdown::thread) {
    require(
        !target.system_wide() && target.kind() != Target::Kind::command, "thread",
        "running processes or threads (`Target::processes`, `Target::threads` or `Target::user`)");
    field = &Place::tid;
  } else if (breakdown == Breakdown::cgroup) {
    require(target.kind() == Target::Kind::cgroups, "cgroup", "cgroups (`Target::cgroups`)");
    field = &Place::cgroup;
  } else {
    require(target.system_wide(), "CPU", "whole CPUs (`Target::all_cpus` or `Target::cpus`)");
    for (const CountRow& row : set.layout()->rows)
      require(breakdown != Breakdown::cpu || !row.event.terms().percore, "CPU",
              "without the term 'percore', or split by core (`Breakdown::core`)");
  }

  std::set<int> ids;
  for (const CounterSet::Group& group : set.groups()) ids.insert(group.place.*field);
  std::map<Key, std::set<int>> members;
  for (const int id : ids) members[key_of(id, breakdown)].insert(id);
  std::vector<TargetPart> parts;
  for (const auto& [key, own] : members)
    parts.push_back(
        {label_of(key, breakdown, set), field == &Place::cpu ? own.size() : 0,
         [field, own = own](const Place& place) { return own.contains(place.*field); }});
  return parts;
}

}  // namespace libprof::inline v1
