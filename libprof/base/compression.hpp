#pragma once

// Each of these throws if the data is damaged, or if this build lacks the library for it.

#include <string>

#include "libprof/base/cursor.hpp"

namespace libprof::inline v1 {

/// `out` has exactly the size of the result.
void inflate_zlib(Bytes in, std::span<std::byte> out);
void inflate_zstd(Bytes in, std::span<std::byte> out);

std::string inflate_xz(Bytes in, size_t limit);

/// Of one or more members. Also throws if the result is longer than `limit`.
std::string inflate_gzip(Bytes in, size_t limit);
std::string deflate_gzip(Bytes in);

uint32_t update_crc32(uint32_t crc, Bytes bytes);

}  // namespace libprof::inline v1
