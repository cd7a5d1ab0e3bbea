#pragma once

#include <charconv>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <libprof/text.hpp>

namespace libprof::inline v1 {

/// Without spaces, tabs and line ends on either side.
std::string_view trim(std::string_view text);

/// The trimmed pieces between separators, without the empty ones. With '\n' these are the lines of
/// a file, however it was saved.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Removes the first word, and the spaces, tabs and line ends around it, from `text`.
inline std::string_view take_word(std::string_view& text) {
  size_t at = 0;
  const auto skip = [&](bool blanks) {
    while (at < text.size() && (static_cast<unsigned char>(text[at]) <= ' ') == blanks) ++at;
    return at;
  };
  const size_t start = skip(true);
  const std::string_view word = text.substr(start, skip(false) - start);
  text.remove_prefix(skip(true));
  return word;
}

std::string join(std::span<const std::string> pieces, std::string_view separator);

/// ASCII only, so that the host's locale has no say.
std::string to_lower(std::string_view text);
bool equal_ignoring_case(std::string_view a, std::string_view b);

/// The whole text as an integer: decimal, or hexadecimal after "0x". With `base` 16 the prefix is
/// optional. Nothing if it is malformed or does not fit.
template <class Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  if (text.starts_with("0x") || text.starts_with("0X")) {
    text.remove_prefix(2);
    base = 16;
  }
  Integer value{};
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value, base);
  if (error != std::errc{} || end != last) return std::nullopt;
  return value;
}

/// The whole text as a number with a decimal point, in any locale.
std::optional<double> parse_double(std::string_view text);

/// The candidates that `typed` may be a misspelling of, the likeliest first.
std::vector<std::string> near_matches(std::string_view typed,
                                      std::span<const std::string> candidates, size_t most = 3);

}  // namespace libprof::inline v1
