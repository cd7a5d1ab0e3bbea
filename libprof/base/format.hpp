#pragma once

// The library formats through these two functions, never through fmt::format, so that fmt's
// implementation is compiled once and not in every file.

#include <fmt/core.h>

#include <string>

namespace libprof::inline v1 {

void append_arguments(std::string& out, fmt::string_view format, fmt::format_args arguments);

template <class... Args>
void str_append(std::string& out, fmt::format_string<const Args&...> format, const Args&... args) {
  append_arguments(out, format, fmt::make_format_args(args...));
}

template <class... Args>
std::string str_format(fmt::format_string<const Args&...> format, const Args&... args) {
  std::string out;
  append_arguments(out, format, fmt::make_format_args(args...));
  return out;
}

}  // namespace libprof::inline v1
