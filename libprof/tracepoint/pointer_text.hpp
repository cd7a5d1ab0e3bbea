#pragma once

// What the kernel's printf makes of the bytes behind a pointer, as for "%pI4" or "%pM".

#include <string>

#include "libprof/base/cursor.hpp"

namespace libprof::inline v1 {

void append_hex_bytes(std::string& out, Bytes bytes, std::string_view separator);
/// The first `bits` bits, as "0-3,8" or as groups of 32 in hexadecimal.
void append_bitmap(std::string& out, Bytes bytes, uint64_t bits, bool as_list);

/// `letters` follow the "%p", and `width` is the conversion's, or 0. Returns false, having appended
/// nothing, for letters that it does not know or too few bytes.
bool append_pointed_to(std::string& out, std::string_view letters, Bytes bytes, size_t width);

}  // namespace libprof::inline v1
