#pragma once

#include <optional>
#include <string_view>

namespace libprof::cli {

/// What to do instead of a flag or a subcommand that perf has and `tool` lacks, such as "-H" of
/// "libprof-report" or "sched" of "libprof". Nothing where there is no way out.
std::optional<std::string_view> way_out(std::string_view tool, std::string_view word);

}  // namespace libprof::cli
