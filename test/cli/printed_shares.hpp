#pragma once

#include <map>
#include <string>

#include "test/support/fixtures.hpp"

namespace libprof::test {

struct PrintedShares {
  double children = 0;
  double self = 0;
};

/// The percentages in a printed table with the columns Children and Self, summed by one word of
/// each row: 1 is the last.
inline std::map<std::string, PrintedShares> printed_shares(const std::string& text,
                                                           size_t from_end = 1) {
  std::map<std::string, PrintedShares> shares;
  for (const std::string& line : lines_of(text)) {
    const std::vector<std::string> words = words_of(line);
    if (words.size() < 2 + from_end || !words[0].ends_with('%') || !words[1].ends_with('%'))
      continue;
    PrintedShares& sum = shares[words[words.size() - from_end]];
    sum.children += std::stod(words[0]);
    sum.self += std::stod(words[1]);
  }
  return shares;
}

}  // namespace libprof::test
