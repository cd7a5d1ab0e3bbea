#pragma once

#include <string>
#include <string_view>

namespace libprof::cli {

/// A message of the library's, with the tools' flags in place of the options that it names.
std::string in_flags(std::string_view message);

}  // namespace libprof::cli
