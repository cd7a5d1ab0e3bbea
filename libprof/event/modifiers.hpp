#pragma once

#include <string>
#include <string_view>

#include "libprof/event/state.hpp"

namespace libprof::inline v1 {

bool are_modifiers(std::string_view letters);

/// Adds to the modifiers that the event has, so that a group's can follow its own. Only a leader
/// can be pinned or exclusive: other members ignore those letters. Throws Mistake.
void apply_modifiers(Event::State& event, std::string_view letters, bool leader = true);

/// The letters that give this attr and these modifiers.
std::string modifier_letters(const perf_event_attr& attr, const EventModifiers& modifiers);

}  // namespace libprof::inline v1
