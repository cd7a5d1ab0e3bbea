#include "libprof/base/compression.hpp"

#include <algorithm>
#include <memory>

#include "libprof/base/fail.hpp"
#include "libprof/config.hpp"

#if LIBPROF_HAVE_LIBDEFLATE
#include <libdeflate.h>
#endif
#if LIBPROF_HAVE_LZMA
#include <lzma.h>
#endif
#if LIBPROF_HAVE_ZSTD
#include <zstd.h>
#endif

namespace libprof::inline v1 {
namespace {

[[noreturn, maybe_unused]] void fail_without(const char* package) {
  fail(std::errc::not_supported, "this build of libprof cannot read it; install {} and build again",
       package);
}

[[noreturn, maybe_unused]] void fail_damaged() {
  fail(std::errc::bad_message, "its compressed data is damaged");
}

}  // namespace

#if LIBPROF_HAVE_LIBDEFLATE
namespace {

auto make_inflater() {
  std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater{
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor};
  if (!inflater) throw std::bad_alloc{};
  return inflater;
}

}  // namespace

std::string inflate_gzip(Bytes in, size_t limit) {
  const auto inflater = make_inflater();
  std::string out(std::min(in.size() * 8, limit), '\0');
  size_t size = 0;
  while (!in.empty()) {
    size_t read = 0;
    size_t written = 0;
    const libdeflate_result result = libdeflate_gzip_decompress_ex(
        inflater.get(), in.data(), in.size(), &out[size], out.size() - size, &read, &written);
    if (result == LIBDEFLATE_SUCCESS) {
      in = in.subspan(read);
      size += written;
    } else if (result != LIBDEFLATE_INSUFFICIENT_SPACE) {
      fail_damaged();
    } else if (out.size() == limit) {
      fail(std::errc::value_too_large, "it unpacks to more than the limit of {} bytes", limit);
    } else {
      out.resize(std::min(out.size() * 2, limit));  // libdeflate starts the member again
    }
  }
  out.resize(size);
  return out;
}

void inflate_zlib(Bytes in, std::span<std::byte> out) {
  const auto inflater = make_inflater();
  if (libdeflate_zlib_decompress(inflater.get(), in.data(), in.size(), out.data(), out.size(),
                                 nullptr) != LIBDEFLATE_SUCCESS)
    fail_damaged();
}

std::string deflate_gzip(Bytes in) {
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> deflater{
      libdeflate_alloc_compressor(4), libdeflate_free_compressor};
  if (!deflater) throw std::bad_alloc{};
  std::string out(libdeflate_gzip_compress_bound(deflater.get(), in.size()), '\0');
  out.resize(
      libdeflate_gzip_compress(deflater.get(), in.data(), in.size(), out.data(), out.size()));
  return out;
}

uint32_t update_crc32(uint32_t crc, Bytes bytes) {
  return libdeflate_crc32(crc, bytes.data(), bytes.size());
}
#else
void inflate_zlib(Bytes, std::span<std::byte>) { fail_without("libdeflate-dev"); }
std::string inflate_gzip(Bytes, size_t) { fail_without("libdeflate-dev"); }
std::string deflate_gzip(Bytes) { fail_without("libdeflate-dev"); }
uint32_t update_crc32(uint32_t, Bytes) { fail_without("libdeflate-dev"); }
#endif

#if LIBPROF_HAVE_ZSTD
void inflate_zstd(Bytes in, std::span<std::byte> out) {
  if (ZSTD_decompress(out.data(), out.size(), in.data(), in.size()) != out.size()) fail_damaged();
}
#else
void inflate_zstd(Bytes, std::span<std::byte>) { fail_without("libzstd-dev"); }
#endif

#if LIBPROF_HAVE_LZMA
std::string inflate_xz(Bytes in, size_t limit) {
  lzma_stream stream = LZMA_STREAM_INIT;
  const std::unique_ptr<lzma_stream, void (*)(lzma_stream*)> owner{&stream, lzma_end};
  constexpr uint64_t most_memory = 128 << 20;  // twice what xz -9 needs
  lzma_ret result = lzma_stream_decoder(&stream, most_memory, 0);
  stream.next_in = reinterpret_cast<const uint8_t*>(in.data());
  stream.avail_in = in.size();
  std::string out;
  while (result == LZMA_OK) {
    if (stream.total_out >= limit)
      fail(std::errc::value_too_large, "it unpacks to more than the limit of {} bytes", limit);
    out.resize(std::min<size_t>(stream.total_out * 2 + 65536, limit));
    stream.next_out = reinterpret_cast<uint8_t*>(&out[stream.total_out]);
    stream.avail_out = out.size() - stream.total_out;
    result = lzma_code(&stream, LZMA_FINISH);
  }
  if (result != LZMA_STREAM_END) fail_damaged();
  out.resize(stream.total_out);
  return out;
}
#else
std::string inflate_xz(Bytes, size_t) { fail_without("liblzma-dev"); }
#endif

}  // namespace libprof::inline v1
