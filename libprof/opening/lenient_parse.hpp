#pragma once

#include <map>

#include <libprof/counters.hpp>
#include <libprof/error.hpp>
#include <libprof/event.hpp>

namespace libprof::inline v1 {

/// What parses as events, and the rest as stand-ins with their errors.
EventList parse_leniently(std::string_view text, const CounterOptions& options,
                          std::map<size_t, Error>& failures);

}  // namespace libprof::inline v1
