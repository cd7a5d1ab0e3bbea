#include "libprof/opening/lenient_parse.hpp"

#include "libprof/base/text.hpp"
#include "libprof/event/syntax.hpp"

namespace libprof::inline v1 {
namespace {

bool has_slashes_of_its_own(std::string_view item) {
  return item.starts_with("mem:") || is_probe_prefix(item.substr(0, item.find(':')));
}

/// The events and groups of an event string, even of a malformed one.
std::vector<std::string_view> top_level_items(std::string_view text) {
  std::vector<std::string_view> items;
  size_t start = 0;
  bool in_braces = false, in_terms = false;
  for (size_t at = 0; at <= text.size(); at++) {
    const std::string_view item = trim(text.substr(start, at - start));
    if (at == text.size() || (text[at] == ',' && !in_braces && !in_terms)) {
      if (!item.empty()) items.push_back(item);
      start = at + 1;
    } else if (text[at] == '{' || text[at] == '}') {
      in_braces = text[at] == '{';
    } else if (text[at] == '/' && !in_braces && !has_slashes_of_its_own(item)) {
      in_terms = !in_terms;
    }
  }
  return items;
}

}  // namespace

EventList parse_leniently(std::string_view text, const CounterOptions& options,
                          std::map<size_t, Error>& failures) {
  EventList events;
  for (const std::string_view item : top_level_items(text)) {
    try {
      events.append(parse_events(item, {.resolvers = options.resolvers}));
      continue;
    } catch (const Error& error) {
      failures.emplace(events.size(), error);
    } catch (const std::exception& error) {  // of the caller's own resolver
      failures.try_emplace(events.size(), std::errc::invalid_argument, error.what());
    }
    events.append(Event{Attr{}, std::string{item}});
  }
  return events;
}

}  // namespace libprof::inline v1
