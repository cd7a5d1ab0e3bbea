#pragma once

// One zstd stream spans all the compressed records of a recording. In a build without zstd, the
// constructors throw.

#include <memory>
#include <string_view>

#include "libprof/record/encode.hpp"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace libprof::inline v1 {

class RecordCompressor {
 public:
  /// The most that one of its records expands to, which is little enough to fit in a record even if
  /// it does not compress.
  static constexpr size_t piece_size = 60 << 10;

  explicit RecordCompressor(int level);

  /// Appends COMPRESSED records, from which all of `records` can be read.
  void compress(Bytes records, ByteBuffer& out);

 private:
  std::shared_ptr<ZSTD_CCtx_s> context_;
};

class RecordDecompressor {
 public:
  /// `name` is the recording's.
  explicit RecordDecompressor(std::string_view name);

  /// Takes from the start of `in`, and returns how much of `out` it filled. More may be waiting if
  /// that is all of it. Throws StreamDamage.
  size_t expand(Bytes& in, std::span<std::byte> out);

 private:
  std::shared_ptr<ZSTD_DCtx_s> context_;
};

}  // namespace libprof::inline v1
