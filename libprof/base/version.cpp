#include <libprof/version.hpp>

#include "libprof/config.hpp"

namespace libprof::inline v1 {

const char detail::LIBPROF_ABI = 0;

std::string_view version() noexcept { return LIBPROF_VERSION; }

}  // namespace libprof::inline v1
