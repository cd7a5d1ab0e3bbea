#pragma once

// Unwinds the calling thread's own stack, in place, from the .eh_frame that is loaded.

#include <cstdint>
#include <span>

#include "libprof/unwind/unwinder.hpp"

namespace libprof::inline v1 {

/// A frame of this process in one word, which means the same wherever its binary is loaded.
struct OwnFrame {
  /// The address that it was linked for, or the real one if `object` is 0.
  uint64_t address : 48;
  /// The number of a KnownObject.
  uint64_t object : 15;
  uint64_t is_return_address : 1;
};

struct OwnWalk {
  size_t frames = 0;
  /// `entry_point`, `depth_limit` or `no_information`.
  UnwindEnd end = UnwindEnd::no_information;
};

/// Fills `frames` with the bits of OwnFrames, from the one that has this return address outwards.
/// It takes no lock, and allocates only for an address that is new to it.
OwnWalk walk_own_stack(const void* first_return_address, std::span<uint64_t> frames);

}  // namespace libprof::inline v1
