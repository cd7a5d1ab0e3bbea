#pragma once

// Programs in machine code, so that no compiler changes what they execute. Each needs a count of at
// least 1.

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(hidden)
extern "C" {

/// Two copies of one loop without memory accesses, in which a turn has one branch.
void libprof_loop_a(uint64_t turns);
void libprof_loop_b(uint64_t turns);
/// A loop over blocks, each of which ends in a taken branch to the next.
void libprof_jumps(uint64_t turns);
/// Stores a byte at `count` addresses, with its first instruction.
void libprof_stores(std::byte* first, uint64_t count, uint64_t stride);
}
#pragma GCC visibility pop

namespace libprof::inline v1 {

inline constexpr uint64_t instructions_in_a_turn = 500;
inline constexpr uint64_t jump_blocks = 4;
inline constexpr uint64_t jump_block_size = 32;

#ifdef __aarch64__
inline constexpr uint64_t loop_size = 4 * instructions_in_a_turn;
/// Where in its block a branch lies.
inline constexpr uint64_t jump_offset = 24;
#else
inline constexpr uint64_t loop_size = instructions_in_a_turn + 7;
inline constexpr uint64_t jump_offset = 6;
#endif

template <class Function>
uint64_t address_of(Function* program) {
  return reinterpret_cast<uintptr_t>(program);
}

}  // namespace libprof::inline v1
