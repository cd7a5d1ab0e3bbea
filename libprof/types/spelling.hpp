#pragma once

// Compilers and users spell one type in several ways: "Item<long int>" and "Item<long>",
// "array<T*, 3UL>" and "array<T*,3>". Names are compared in a form in which these are equal.

#include <string>
#include <string_view>

namespace libprof::inline v1 {

std::string comparable_name(std::string_view name);

}  // namespace libprof::inline v1
