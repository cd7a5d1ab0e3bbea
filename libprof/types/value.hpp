#pragma once

#include <libprof/types.hpp>

#include "libprof/base/cursor.hpp"

namespace libprof::inline v1 {

/// Type::format, without a string of its own.
void append_value(std::string& out, const Type& type, Bytes bytes, const ValueOptions& options);

/// Any bytes as a C string literal, in ASCII.
void append_c_string(std::string& out, std::string_view text);

}  // namespace libprof::inline v1
