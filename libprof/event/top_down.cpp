#include "libprof/event/top_down.hpp"

#include <algorithm>
#include <utility>

#include "libprof/base/text.hpp"
#include "libprof/event/modifiers.hpp"
#include "libprof/pmu/state.hpp"

namespace libprof::inline v1 {
namespace {

constexpr uint64_t slots_config = 0x400;

bool is_share(uint64_t config) { return (config & ~uint64_t{0x700}) == 0x8000; }

const Encoding* top_down_encoding(const Event& event) {
  for (const Encoding& encoding : event.encodings()) {
    const uint64_t config = encoding.attr->config;
    if ((config == slots_config || is_share(config)) && encoding.pmu.is_core() &&
        encoding.attr->type == encoding.pmu.type() && state_of(encoding.pmu).own_event("slots"))
      return &encoding;
  }
  return nullptr;
}

bool is_slots(const Event& event) {
  const Encoding* encoding = top_down_encoding(event);
  return encoding && encoding->attr->config == slots_config;
}

bool needs_leader(const Event& event) {
  return is_share_of_slots(event) && !event.modifiers().no_regroup;
}

// The kernel lets only a leader be pinned or exclusive, so the new one takes those over.
void move_leadership(std::vector<Event>& events) {
  Event::State leader = state_of(events[0]);
  for (Event& event : std::span{events}.subspan(1)) {
    if (event.attr().pinned) apply_modifiers(leader, "D");
    if (event.attr().exclusive) apply_modifiers(leader, "e");
    Event::State member = state_of(event);
    for (Encoding& encoding : member.encodings)
      encoding.attr->pinned = encoding.attr->exclusive = 0;
    event = make_event(std::move(member));
  }
  events[0] = make_event(std::move(leader));
}

std::vector<Event> led_by_slots(std::vector<Event> events) {
  const auto share = std::find_if(events.begin(), events.end(), needs_leader);
  if (share == events.end()) return events;
  if (const auto slots = std::find_if(events.begin(), events.end(), is_slots);
      slots != events.end())
    std::rotate(events.begin(), slots, slots + 1);
  else
    events.insert(events.begin(), *top_down_leader(*share));
  move_leadership(events);
  return events;
}

}  // namespace

bool is_top_down(const Event& event) { return top_down_encoding(event) != nullptr; }

bool is_share_of_slots(const Event& event) { return is_top_down(event) && !is_slots(event); }

std::optional<Event> top_down_leader(const Event& event) {
  const Encoding* encoding = top_down_encoding(event);
  if (!encoding) return std::nullopt;
  Event::State slots{.encodings = {*encoding}, .modifiers = event.modifiers(), .head = "slots"};
  for (unsigned index = 0; index <= 4; index++)
    slots.encodings[0].attr.set_config(index, index == 0 ? slots_config : 0);
  for (const std::string& term : state_of(event).written_terms)
    if (to_lower(term).starts_with("cpu")) slots.written_terms.push_back(term);
  const std::string letters = modifier_letters(*encoding->attr, slots.modifiers);
  slots.name = letters.empty() ? "slots" : "slots:" + letters;
  slots.name_ends_in_modifiers = !letters.empty();
  return make_event(std::move(slots));
}

EventList regroup_top_down(const EventList& list) {
  if (std::none_of(list.begin(), list.end(), needs_leader)) return list;
  std::vector<Event> strays;
  bool has_slots = false;
  std::vector<const EventGroup*> others;
  size_t place = 0;
  for (const EventGroup& group : list.groups()) {
    const Event& first = group.events[0];
    if (!group.forced &&
        (needs_leader(first) || (is_slots(first) && !std::exchange(has_slots, true)))) {
      if (strays.empty()) place = others.size();
      strays.push_back(first);
    } else {
      others.push_back(&group);
    }
  }
  EventList result;
  for (size_t index = 0; index <= others.size(); index++) {
    if (index == place) result.append_group(led_by_slots(strays));
    if (index == others.size()) break;
    const EventGroup& group = *others[index];
    if (group.forced)
      result.append_group(led_by_slots(group.events), group.weak, group.name);
    else
      result.append(group.events[0]);
  }
  return result;
}

}  // namespace libprof::inline v1
