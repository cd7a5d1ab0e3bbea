#pragma once

#include <string>
#include <string_view>

namespace libprof::inline v0 {

/// With a decimal point in any locale, and optionally with commas between thousands.
std::string fixed_text(double value, int decimals, bool group_digits = true);

/// A count for people: whole if it is whole or large, and otherwise with its first digits.
std::string count_text(double value, bool has_unit, bool group_digits = true);

/// Untrusted text as one field of one line, in quotes if it holds a quote or the separator.
std::string csv_field(std::string_view text, std::string_view separator);

}  // namespace libprof::inline v0
