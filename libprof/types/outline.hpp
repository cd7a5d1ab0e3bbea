#pragma once

// A type's definition as rows, beside which samples can be shown.

#include <functional>
#include <vector>

#include <libprof/type_outline.hpp>

namespace libprof::inline v1 {

struct TypeNode;

using Outline = std::vector<OutlineRow>;

/// A member's own members follow it if its type has no name, or if `opens` says so. Throws as the
/// methods of Type do.
Outline outline_of(const TypeNode& named, const std::function<bool(const OutlineRow&)>& opens);

}  // namespace libprof::inline v1
