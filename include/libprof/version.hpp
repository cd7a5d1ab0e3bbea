#pragma once

#include <string_view>

#include <libprof/export.hpp>

namespace libprof::inline v1 {

/// The version of the library that the program runs with, such as "0.1.0".
LIBPROF_API std::string_view version() noexcept;

}  // namespace libprof::inline v1
