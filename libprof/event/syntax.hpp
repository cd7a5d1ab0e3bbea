#pragma once

// The shape of an event string, before any name in it is looked up. Every view points into the
// string, which is how an error finds its column.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <libprof/event.hpp>

#include "libprof/base/format.hpp"

namespace libprof::inline v1 {

/// What is wrong at one place of an event string. The parser turns it into an Error with a caret.
class Mistake : public Error {
 public:
  Mistake(std::string_view place, const std::string& problem,
          std::error_code code = std::make_error_code(std::errc::invalid_argument))
      : Error(code, problem), place_(place.data()) {}

  size_t offset_in(std::string_view text) const { return place_ - text.data(); }

 private:
  const char* place_;
};

template <class... Args>
[[noreturn]] void refuse_at(std::string_view place, fmt::format_string<const Args&...> problem,
                            const Args&... args) {
  throw Mistake{place, str_format(problem, args...)};
}

/// A piece of the user's text in quotes, safe to print and of bounded length.
std::string in_quotes(std::string_view text);

struct TermSyntax {
  std::string_view text;  // all of it
  std::string_view key;
  std::optional<std::string_view> value;  // without its quotes
};

struct EventSyntax {
  enum class Form {
    name,        // head, or head/terms/
    pair,        // head:second, where second is a tracepoint, a config or modifiers
    breakpoint,  // mem:second/length:access
    foreign,     // head:second, for a resolver
  };

  Form form = Form::name;
  std::string_view text;  // all of it
  std::string_view head;
  std::string_view second;
  std::string_view length;
  std::string_view access;
  std::optional<std::vector<TermSyntax>> terms;
  std::string_view modifiers;
};

struct GroupSyntax {
  bool braced = false;
  std::string_view name;
  std::vector<EventSyntax> events;
  std::string_view modifiers;
};

/// Whether "PREFIX:" starts a probe, even for a caller that has no resolver for it.
bool is_probe_prefix(std::string_view prefix);

/// Throws Mistake.
std::vector<GroupSyntax> parse_syntax(std::string_view text, const ParseOptions& options);
/// Terms without slashes around them, as sysfs has them. Throws Mistake.
std::vector<TermSyntax> parse_term_list(std::string_view text);

/// Null if there is none.
const EventResolver* find_resolver(const ParseOptions& options, std::string_view prefix);

}  // namespace libprof::inline v1
