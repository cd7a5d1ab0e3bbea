#pragma once

#include <map>

#include <libprof/counters.hpp>
#include <libprof/error.hpp>
#include <libprof/event.hpp>

namespace libprof::inline v1 {

/// Parses as much of `text` as it can. Each item that does not parse becomes a placeholder event
/// with its error.
EventList parse_leniently(std::string_view text, const CounterOptions& options,
                          std::map<size_t, Error>& failures);

}  // namespace libprof::inline v1
