#include "libprof/base/pattern.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

size_t count_characters(std::string_view utf8) {
  return std::count_if(utf8.begin(), utf8.end(), [](char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

bool is_glob(std::string_view text) { return text.find_first_of("*?[") != std::string_view::npos; }

bool name_matches(std::string_view pattern, std::string_view name) {
  if (!is_glob(pattern)) return equal_ignoring_case(pattern, name);
  return fnmatch(to_lower(pattern).c_str(), to_lower(name).c_str(), 0) == 0;
}

std::string did_you_mean(std::string_view typed, std::span<const std::string> candidates) {
  const std::vector<std::string> near = near_matches(typed, candidates);
  if (near.empty()) return {};
  return str_format("; did you mean '{}'?", printable(join(near, "' or '")));
}

std::string point_at(std::string_view what, std::string_view text, size_t offset,
                     std::string_view problem) {
  constexpr size_t reach = 48;
  offset = std::min(offset, text.size());
  const size_t first = offset > reach ? offset - reach : 0;
  const std::string before = (first ? "..." : "") + printable(text.substr(first, offset - first));
  const size_t end_of_line = std::min(problem.find('\n'), problem.size());
  return str_format("column {} of the {}: {}\n  {}{}{}\n  {}^{}",
                    count_characters(text.substr(0, offset)) + 1, what,
                    problem.substr(0, end_of_line), before, printable(text.substr(offset, reach)),
                    text.size() - offset > reach ? "..." : "",
                    std::string(count_characters(before), ' '), problem.substr(end_of_line));
}

}  // namespace libprof::inline v1
