#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

namespace libprof::inline v1 {

struct SourceQuote {
  /// By line number.
  std::map<uint32_t, std::string> lines;
  /// Why there are no lines, or why they may be the wrong ones. Empty if all is well.
  std::string problem;
};

/// Some lines of a file that was compiled into `binary`, with their neighbours. Both paths are
/// untrusted, and the result gets passed around: only what looks like source code is read.
SourceQuote quote_source(const std::string& path, const std::string& binary,
                         std::span<const uint32_t> lines);

}  // namespace libprof::inline v1
