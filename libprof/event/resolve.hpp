#pragma once

#include <optional>
#include <vector>

#include "libprof/event/state.hpp"
#include "libprof/event/syntax.hpp"
#include "libprof/tracepoint/tracefs.hpp"

namespace libprof::inline v1 {

/// Looks up the names of one event string.
class NameResolver {
 public:
  NameResolver(const PmuCatalog& pmus, const ParseOptions& options)
      : pmus_(pmus), options_(options) {}

  /// The events that it stands for, with their own modifiers: several for a glob of tracepoints.
  /// Throws Mistake.
  std::vector<Event::State> resolve(const EventSyntax& syntax);

 private:
  std::vector<Event::State> resolve_pair(const EventSyntax& syntax);
  std::vector<Event::State> tracepoints(const EventSyntax& syntax);
  const Tracefs& tracefs(std::string_view place);

  const PmuCatalog& pmus_;
  const ParseOptions& options_;
  std::optional<Tracefs> tracefs_;
};

/// A name with or without terms, or a PMU with terms. Nothing if the head is neither. Throws
/// Mistake.
std::optional<Event::State> resolve_name(const EventSyntax& syntax, const PmuCatalog& pmus);

/// An event whose attr is known but for its terms and modifiers. Throws Mistake.
Event::State resolve_attr(const EventSyntax& syntax, const Attr& attr, std::string head,
                          const PmuCatalog& pmus);

/// Whether the name is an event by itself on this machine.
bool is_event_name(std::string_view name, const PmuCatalog& pmus);

[[noreturn]] void refuse_unknown_name(const EventSyntax& syntax, const PmuCatalog& pmus,
                                      bool suggest);

/// The PMU that counts `attr`, or a stand-in.
Pmu pmu_of(const Attr& attr, const PmuCatalog& pmus);

}  // namespace libprof::inline v1
