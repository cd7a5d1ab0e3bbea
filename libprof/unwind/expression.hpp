#pragma once

// The DWARF expressions that call frame information may hold.

#include <optional>

#include "libprof/base/cursor.hpp"
#include "libprof/unwind/machine_state.hpp"

namespace libprof::inline v1 {

/// The value of an expression, with `initial` on its stack if there is one. Nothing if it is
/// malformed, does not end, or needs a register or memory that the sample lacks.
std::optional<uint64_t> evaluate_expression(Bytes expression, const RegisterFile& registers,
                                            StackMemory& memory,
                                            std::optional<uint64_t> initial = std::nullopt);

}  // namespace libprof::inline v1
