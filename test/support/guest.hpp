#pragma once

#include <cstdlib>
#include <string_view>

#include "test/support/fixtures.hpp"

namespace libprof::test {

/// Whether this runs in an emulated machine of test/tools/guest: "amd64" or "arm64".
inline bool in_guest(std::string_view architecture) {
  const char* guest = std::getenv("LIBPROF_GUEST");
  return guest && guest == architecture;
}

}  // namespace libprof::test

/// For a test that observes the whole machine or changes its settings. Start its suite's name with
/// "Guest", in any test program, and `test/run --guests` runs it in the amd64 guest, as root.
#define REQUIRE_GUEST() \
  REQUIRE(::libprof::test::in_guest("amd64"), "needs a machine of its own: test/run --guests")
