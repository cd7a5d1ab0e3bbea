#pragma once

// The meaning of what stands between an event's slashes. All of these throw Mistake.

#include <span>

#include "libprof/event/state.hpp"
#include "libprof/event/syntax.hpp"

namespace libprof::inline v1 {

/// Rounded up to a multiple of 8. Throws Error for a size that the kernel refuses.
uint32_t checked_stack_size(uint64_t size);

/// The event's terms, sorted into those that mean the same on every PMU and the rest.
struct SortedTerms {
  std::optional<CpuList> cpus;
  std::vector<TermSyntax> for_pmu;
};

/// Gives `event` its name and the terms that are not in the attr.
SortedTerms take_common_terms(Event::State& event, std::span<const TermSyntax> terms,
                              const PmuCatalog& pmus);

/// Whether the PMU has a format for the term, or it sets a whole config field.
bool is_config_term(const Pmu& pmu, std::string_view key);

/// The number in "r1a8" or "r0x1a8".
std::optional<uint64_t> raw_config(std::string_view word);

/// Terms replace the bits that `attr` had. Among themselves they add up, as formats may overlap.
void apply_config_terms(Attr& attr, const Pmu& pmu, std::span<const TermSyntax> terms);

/// Applies the definition of an event that the user named at `place`, and gives `event` its unit
/// and the like. `given` are the user's terms, which must include its parameters.
void apply_named_event(Event::State& event, Encoding& encoding, const NamedEvent& named,
                       std::string_view place, std::span<const TermSyntax> given);

}  // namespace libprof::inline v1
