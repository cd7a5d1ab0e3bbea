#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace libprof::test {

/// A parser under test. It may throw libprof::Error for any input, and nothing else.
struct FuzzTarget {
  const char* name;
  void (*parse)(std::string_view input);
  /// Valid inputs, made afresh.
  std::vector<std::string> (*seeds)();
};

const std::vector<FuzzTarget>& fuzz_targets();

}  // namespace libprof::test
