#define FMT_HEADER_ONLY
#include "libprof/base/format.hpp"

#include <fmt/format.h>

namespace libprof::inline v1 {

void append_arguments(std::string& out, fmt::string_view format, fmt::format_args arguments) {
  fmt::memory_buffer buffer;
  fmt::vformat_to(fmt::appender(buffer), format, arguments);
  out.append(buffer.data(), buffer.size());
}

}  // namespace libprof::inline v1
