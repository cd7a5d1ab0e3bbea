#include "libprof/perf_data/compression.hpp"

#include <algorithm>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/config.hpp"
#include "libprof/perf_data/format.hpp"
#include "libprof/perf_data/source.hpp"

#if LIBPROF_HAVE_ZSTD
#include <zstd.h>
#endif

namespace libprof::inline v1 {

#if LIBPROF_HAVE_ZSTD

RecordCompressor::RecordCompressor(int level) : context_(ZSTD_createCCtx(), ZSTD_freeCCtx) {
  if (!context_) throw std::bad_alloc{};
  if (level < 1 || level > ZSTD_maxCLevel())
    fail(std::errc::invalid_argument, "zstd has no level {}; choose one from 1 to {}", level,
         ZSTD_maxCLevel());
  ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_compressionLevel, level);
}

void RecordCompressor::compress(Bytes records, ByteBuffer& out) {
  while (!records.empty()) {
    const size_t start = out.size();
    out.resize(start + max_record_size);
    ZSTD_inBuffer piece{records.data(), std::min(records.size(), piece_size), 0};
    ZSTD_outBuffer record{&out[start], max_record_size, sizeof(perf_event_header)};
    if (const size_t left = ZSTD_compressStream2(context_.get(), &record, &piece, ZSTD_e_flush))
      fail(std::errc::io_error, "zstd cannot compress the records: {}; record without compression",
           ZSTD_getErrorName(left));
    records = records.subspan(piece.size);

    // This type of record has no room for padding, but to zstd three zeros are an empty block.
    out.resize(start + record.pos);
    while ((out.size() - start) % 8 != 0) out.resize(out.size() + 3);
    const perf_event_header header{static_cast<uint32_t>(RecordType::compressed), 0,
                                   static_cast<uint16_t>(out.size() - start)};
    std::memcpy(&out[start], &header, sizeof header);
  }
}

RecordDecompressor::RecordDecompressor(std::string_view /*name*/)
    : context_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!context_) throw std::bad_alloc{};
}

size_t RecordDecompressor::expand(Bytes& in, std::span<std::byte> out) {
  ZSTD_inBuffer from{in.data(), in.size(), 0};
  ZSTD_outBuffer to{out.data(), out.size(), 0};
  if (const size_t result = ZSTD_decompressStream(context_.get(), &to, &from); ZSTD_isError(result))
    throw StreamDamage{str_format("zstd cannot expand a record ({})", ZSTD_getErrorName(result))};
  in = in.subspan(from.pos);
  return to.pos;
}

#else

constexpr std::string_view without_zstd =
    "this libprof was built without zstd; install libzstd-dev and build it again";

RecordCompressor::RecordCompressor(int /*level*/) {
  fail(std::errc::not_supported, "cannot compress: {}", without_zstd);
}

void RecordCompressor::compress(Bytes /*records*/, ByteBuffer& /*out*/) {}

RecordDecompressor::RecordDecompressor(std::string_view name) {
  fail(std::errc::not_supported, "{} is compressed, and {}", printable(name), without_zstd);
}

size_t RecordDecompressor::expand(Bytes& /*in*/, std::span<std::byte> /*out*/) { return 0; }

#endif

}  // namespace libprof::inline v1
