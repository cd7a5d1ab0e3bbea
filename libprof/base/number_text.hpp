#pragma once

#include <string>

namespace libprof::inline v1 {

/// With a decimal point in any locale, and optionally with commas between thousands.
std::string fixed_text(double value, int decimals, bool group_digits = true);

/// A count for people: whole if it is whole or large, and otherwise with its first digits.
std::string count_text(double value, bool has_unit, bool group_digits = true);

}  // namespace libprof::inline v1
