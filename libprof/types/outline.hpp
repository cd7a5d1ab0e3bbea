#pragma once

// A type's definition as rows, beside which samples can be shown.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace libprof::inline v1 {

struct TypeNode;

struct OutlineRow {
  enum class Kind { member, hole, remark };

  Kind kind = Kind::remark;
  size_t depth = 0;
  /// Such as "struct links links {" or "/* hole: 4 bytes */".
  std::string text;
  // The rest is for a member, or for the type itself in the first row.
  std::string name;
  uint64_t offset = 0;
  uint64_t size = 0;
  /// Where its accesses end. A flexible array has no size, but its first element has accesses.
  uint64_t end = 0;

  bool overlaps(uint64_t start, uint64_t length) const {
    return std::max(start, offset) < std::min(start + length, end);
  }
};

using Outline = std::vector<OutlineRow>;

/// A member's own members follow it if its type has no name, or if `opens` says so. Throws as the
/// methods of Type do.
Outline outline_of(const TypeNode& named, const std::function<bool(const OutlineRow&)>& opens);

}  // namespace libprof::inline v1
