#pragma once

#include <string>
#include <string_view>

#include <libprof/export.hpp>

namespace libprof::inline v1 {

/// Untrusted text made safe for one line of a terminal or a line-based format: valid UTF-8 in which
/// control characters and stray bytes are spelled `\n`, `\t` or `\xNN`. Any thread may call it.
LIBPROF_API std::string printable(std::string_view text);

}  // namespace libprof::inline v1
