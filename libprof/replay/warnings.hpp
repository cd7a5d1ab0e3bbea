#pragma once

// What a replay could not resolve, as lines for the user.

#include <array>

#include <libprof/warning.hpp>

#include "libprof/replay/frames.hpp"

namespace libprof::inline v1 {

/// How many stacks ended for each reason.
class StackEndCounts {
 public:
  void add(StackEnd end) { counts_[static_cast<size_t>(end)]++; }
  /// A line for each reason that cut 0.1% of the stacks or more, with the option that helps.
  Warnings warnings() const;

 private:
  std::array<uint64_t, static_cast<size_t>(last_stack_end) + 1> counts_{};
};

/// A line for each of the main causes of missing names. `samples` is by frame id.
Warnings unnamed_warnings(const std::deque<InternedFrame>& frames,
                          const std::vector<uint64_t>& samples);

}  // namespace libprof::inline v1
