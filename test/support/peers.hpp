#pragma once

#include <string>

namespace libprof::test {

/// A file of those that the scripts in test/tools unpack, or an empty path if it is absent.
std::string peer_path(const std::string& relative);

}  // namespace libprof::test
