#pragma once

// What libprof-profile prints of a profile, for standard error.

#include <cstddef>
#include <string>

#include <libprof/profile.hpp>

namespace libprof::cli {

/// The table of the hottest functions.
std::string functions_text(const Profile& profile, size_t rows, bool json);
/// Of a wall-clock profile, the places that were blocked for longest. Empty if there is none.
std::string waits_text(const Profile& profile);

}  // namespace libprof::cli
