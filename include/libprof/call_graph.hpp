#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <libprof/export.hpp>

namespace libprof::inline v1 {

/// How each sample gets its stack: the value of `--call-graph` and of the term `call-graph`. A
/// plain value.
struct LIBPROF_API CallGraph {
  enum class Mode {
    none,
    fp,      ///< the kernel follows frame pointers
    dwarf,   ///< registers and a piece of the stack are kept, to be unwound when read
    lbr,     ///< the CPU's last branch records
    unwind,  ///< as dwarf, but unwound at once, so that only addresses are kept
  };

  Mode mode = Mode::none;
  /// For dwarf and unwind: the bytes of stack to copy, a multiple of 8 up to 65,528.
  std::optional<uint32_t> stack_size{};
  /// For fp: the most frames to keep.
  std::optional<uint16_t> max_stack{};
  /// For fp: the kernel walks the user stack only on its way back to user space.
  bool defer = false;

  /// Reads "fp[,DEPTH][,defer]", "dwarf[,SIZE]", "lbr", "unwind[,SIZE]" or "no". Throws if it is
  /// none of them.
  static CallGraph parse(std::string_view text);
  /// In the notation that `parse` reads.
  std::string to_string() const;

  bool operator==(const CallGraph&) const = default;
};

/// Reads perf's branch filters, such as "any_call,u", as a `branch_sample_type`. Without a kind of
/// branch it means any; "no" gives 0. Throws for an unknown filter.
LIBPROF_API uint64_t parse_branch_filter(std::string_view text);
/// A `branch_sample_type` in the notation that `parse_branch_filter` reads.
LIBPROF_API std::string branch_filter_to_string(uint64_t branch_sample_type);

}  // namespace libprof::inline v1
