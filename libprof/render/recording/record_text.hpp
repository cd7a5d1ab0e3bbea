#pragma once

#include <string>

#include "libprof/base/format.hpp"

namespace libprof::inline v1 {

/// As printf's "%#x" has it, where 0 has no prefix.
inline std::string prefixed_hex(uint64_t value) { return value ? str_format("{:#x}", value) : "0"; }

/// Such as "4K", rounded down.
inline std::string size_with_unit(uint64_t bytes) {
  size_t unit = 0;
  for (; bytes >= 1024 && unit < 3; unit++) bytes /= 1024;
  return str_format("{}{}", bytes, "BKMG"[unit]);
}

}  // namespace libprof::inline v1
