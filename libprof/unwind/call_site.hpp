#pragma once

// Reads x86-64 machine code, to tell whether a word on the stack is a function's return address.

#include "libprof/unwind/table.hpp"

namespace libprof::inline v1 {

/// A file offset in a binary.
struct CodePosition {
  const UnwindTable* table;
  uint64_t position;
};

/// Whether a call instruction could end just before this position.
bool follows_call(const CodePosition& at);

enum class CallMatch : uint8_t {
  refuted,
  /// The call is indirect, or goes to the PLT or to a function that may make a tail call.
  possible,
  /// It is a direct call of the function.
  confirmed,
};
/// Whether the call before `return_address` can have led to the function that holds `callee`.
CallMatch match_call(const CodePosition& return_address, const CodePosition& callee);

}  // namespace libprof::inline v1
