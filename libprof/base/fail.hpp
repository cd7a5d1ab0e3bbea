#pragma once

#include <libprof/error.hpp>

#include "libprof/base/format.hpp"

namespace libprof::inline v1 {

[[noreturn]] void throw_error(std::errc code, fmt::string_view message, fmt::format_args arguments);
[[noreturn]] void throw_errno(int number, fmt::string_view action, fmt::format_args arguments);

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(std::errc code, fmt::format_string<const Args&...> message,
                       const Args&... args) {
  throw_error(code, message, fmt::make_format_args(args...));
}

/// Throws "ACTION: the system's text for `number`", and the way out if the number alone implies
/// one.
template <class... Args>
[[noreturn]] void fail_errno(int number, fmt::format_string<const Args&...> action,
                             const Args&... args) {
  throw_errno(number, action, fmt::make_format_args(args...));
}

}  // namespace libprof::inline v1
