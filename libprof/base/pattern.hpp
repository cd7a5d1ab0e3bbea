#pragma once

// For the parsers of what users type: globs, and errors that point into the text.

#include <span>
#include <string>
#include <string_view>

namespace libprof::inline v1 {

bool is_glob(std::string_view text);
/// A shell's `*`, `?` and `[…]`, ignoring letter case.
bool name_matches(std::string_view pattern, std::string_view name);

/// "; did you mean 'a' or 'b'?", or nothing if no candidate is near.
std::string did_you_mean(std::string_view typed, std::span<const std::string> candidates);

/// "column N of the WHAT: problem", then the text around `offset` and a caret under it.
std::string point_at(std::string_view what, std::string_view text, size_t offset,
                     std::string_view problem);

}  // namespace libprof::inline v1
