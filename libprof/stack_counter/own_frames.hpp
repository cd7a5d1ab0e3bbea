#pragma once

#include "libprof/replay/machine.hpp"

namespace libprof::inline v1 {

/// Makes a replay's frames of what `walk_own_stack` gave, so that they are named as samples are.
class OwnFrameResolver {
 public:
  /// Calls `use` with a resolver, on a thread of the library's: reading debug information takes
  /// more stack and more descriptors than the caller may have. Throws what `use` throws.
  static void run(const ReplayOptions& options, const std::function<void(OwnFrameResolver&)>& use);

  /// It lasts as long as the resolver.
  const InternedFrame& resolve(uint64_t own_frame);
  const FrameTable& frames() { return machine_.frames(); }

 private:
  explicit OwnFrameResolver(const ReplayOptions& options)
      : machine_(options, {.live = true}, nullptr) {}

  ReplayedMachine machine_;
  FlatMap<uint64_t, const InternedFrame*> resolved_;
};

}  // namespace libprof::inline v1
