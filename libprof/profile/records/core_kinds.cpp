#include "libprof/profile/records/core_kinds.hpp"

#include <algorithm>
#include <map>

namespace libprof::inline v1 {
namespace {

/// The parts of "PMU/EVENT/MODIFIERS", which some versions of perf spell "PMU/EVENT:MODIFIERS/".
struct CoreEventName {
  std::string pmu;
  std::string event;
  std::string modifiers;

  /// Nothing unless the PMU is that of a kind of core. A recording may come from any machine, and
  /// only some list these PMUs, so they are known by the names that the kernel's drivers give them.
  static std::optional<CoreEventName> parse(const std::string& name) {
    constexpr std::string_view prefixes[] = {"cpu_", "armv7_", "armv8_", "armv9_", "apple_"};
    const size_t first = name.find('/');
    const size_t last = name.rfind('/');
    if (first == last || std::none_of(std::begin(prefixes), std::end(prefixes),
                                      [&](auto prefix) { return name.starts_with(prefix); }))
      return std::nullopt;
    const size_t end = std::min(name.find(':', first), last);
    std::string modifiers = name.substr(end);
    std::erase_if(modifiers, [](char c) { return c == '/' || c == ':'; });
    return CoreEventName{name.substr(0, first), name.substr(first + 1, end - first - 1), modifiers};
  }

  /// The kinds of core differ in the precision that they grant.
  std::string without_precision() const {
    std::string rest = modifiers;
    std::erase_if(rest, [](char c) { return c == 'p' || c == 'P'; });
    return event + '/' + rest;
  }

  /// As a machine with one kind of core names it.
  std::string without_pmu() const {
    if (event.find('=') != event.npos) return "cpu/" + event + '/' + modifiers;
    return modifiers.empty() ? event : event + ':' + modifiers;
  }
};

}  // namespace

MergedEvents::MergedEvents(std::span<const RecordedEvent> recorded, bool merge) {
  // An event may be asked for twice. Then its n-th copies on each kind of core belong together.
  std::map<std::pair<std::string, std::string>, size_t> copies;
  std::map<std::pair<std::string, size_t>, std::pair<size_t, CoreEventName>> first_parts;
  for (const RecordedEvent& event : recorded) {
    if (const auto name = merge ? CoreEventName::parse(event.name) : std::nullopt) {
      const std::string common = name->without_precision();
      const auto [entry, added] =
          first_parts.try_emplace({common, copies[{common, name->pmu}]++}, parts.size(), *name);
      if (const auto& [first, first_name] = entry->second; !added) {
        parts[first].core = first_name.pmu;
        events[parts[first].event].name = first_name.without_pmu();
        parts.push_back({parts[first].event, name->pmu});
        continue;
      }
    }
    parts.push_back({static_cast<uint32_t>(events.size()), ""});
    events.push_back({.name = event.name, .group_name = event.group_name});
  }
  // A group has the members that follow its leader on any kind of core.
  for (size_t leader = 0; leader < recorded.size(); leader++) {
    size_t& size = events[parts[leader].event].group_size;
    const size_t members = std::min(recorded[leader].group_size, parts.size() - leader);
    for (const Part& member : std::span{parts}.subspan(leader, members))
      size += member.event == parts[leader].event + size;
  }
}

}  // namespace libprof::inline v1
