#include "libprof/archive/tar_file.hpp"

#include "libprof/base/fail.hpp"
#include "libprof/config.hpp"

#if LIBPROF_HAVE_LIBARCHIVE
#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <algorithm>

#include "libprof/base/files.hpp"
#include "libprof/base/shared_library.hpp"
#include "libprof/base/text.hpp"
#endif

namespace libprof::inline v1 {

#if LIBPROF_HAVE_LIBARCHIVE
namespace {

constexpr size_t tar_piece_size = size_t{1} << 18;

const SharedLibrary& libarchive() {
  static const SharedLibrary library{"libarchive.so.13", "packs and unpacks archives"};
  return library;
}
#define ARCHIVE(name) LIBPROF_LOADED(libarchive, name)

/// A file name's ending, and libarchive's functions that choose its filter.
struct TarCompression {
  std::string_view ending;
  const char* write;
  const char* read;
};
constexpr TarCompression tar_compressions[] = {
    {".tar", "archive_write_add_filter_none", "archive_read_support_filter_none"},
    {".tar.zst", "archive_write_add_filter_zstd", "archive_read_support_filter_zstd"},
    {".tar.gz", "archive_write_add_filter_gzip", "archive_read_support_filter_gzip"},
    {".tar.bz2", "archive_write_add_filter_bzip2", "archive_read_support_filter_bzip2"},
    {".tar.xz", "archive_write_add_filter_xz", "archive_read_support_filter_xz"}};

using TarHeader = std::unique_ptr<archive_entry, void (*)(archive_entry*)>;

TarHeader tar_header(const std::string& name, mode_t mode) {
  TarHeader header{ARCHIVE(archive_entry_new)(), ARCHIVE(archive_entry_free)};
  if (!header) throw std::bad_alloc{};
  ARCHIVE(archive_entry_copy_pathname)(header.get(), name.c_str());
  ARCHIVE(archive_entry_set_mode)(header.get(), mode);
  return header;
}

std::string last_error_of(archive* tar) {
  const char* text = ARCHIVE(archive_error_string)(tar);
  return text ? printable(text) : "it is damaged";
}

}  // namespace

TarWriter::TarWriter(std::string path, int fd)
    : path_(std::move(path)), tar_(ARCHIVE(archive_write_new)(), ARCHIVE(archive_write_free)) {
  if (!tar_) throw std::bad_alloc{};
  const auto* compression = std::ranges::find_if(
      tar_compressions, [&](const auto& known) { return to_lower(path_).ends_with(known.ending); });
  if (compression == std::end(tar_compressions))
    fail(std::errc::invalid_argument,
         "the name {} does not say how to compress it; end it in .tar.zst, .tar.gz, .tar.bz2, "
         ".tar.xz or .tar",
         printable(path_));
  check(libarchive().function<int(archive*)>(compression->write)(tar_.get()));
  // Unlike pax, this format takes names as bytes, whatever the locale.
  check(ARCHIVE(archive_write_set_format_gnutar)(tar_.get()));
  check(ARCHIVE(archive_write_open_fd)(tar_.get(), fd));
}

void TarWriter::check(int64_t result) const {
  if (result >= 0) return;
  if (const int error = ARCHIVE(archive_errno)(tar_.get()); error > 0)
    fail_errno(error, "cannot write {}", printable(path_));
  fail(std::errc::io_error, "cannot write {}: {}", printable(path_), last_error_of(tar_.get()));
}

void TarWriter::add_file(const std::string& name, int fd) {
  struct stat status{};
  if (fstat(fd, &status) != 0) fail_errno(errno, "cannot read {}", printable(name));
  const TarHeader header = tar_header(name, S_IFREG | 0600);
  ARCHIVE(archive_entry_set_size)(header.get(), status.st_size);
  ARCHIVE(archive_entry_set_mtime)(header.get(), status.st_mtime, 0);
  check(ARCHIVE(archive_write_header)(tar_.get(), header.get()));
  std::vector<std::byte> piece;
  for (uint64_t offset = 0, size = status.st_size; offset < size; offset += piece.size()) {
    piece.resize(std::min<uint64_t>(tar_piece_size, size - offset));
    if (read_at(fd, offset, piece, name) < piece.size())
      fail(std::errc::io_error, "{} shrank while it was read; try again", printable(name));
    check(ARCHIVE(archive_write_data)(tar_.get(), piece.data(), piece.size()));
  }
}

void TarWriter::add_link(const std::string& name, const std::string& target) {
  const TarHeader header = tar_header(name, S_IFLNK | 0777);
  ARCHIVE(archive_entry_copy_symlink)(header.get(), target.c_str());
  check(ARCHIVE(archive_write_header)(tar_.get(), header.get()));
}

void TarWriter::finish() { check(ARCHIVE(archive_write_close)(tar_.get())); }

TarReader::TarReader(std::string path) : path_(std::move(path)) {
  if (const Descriptor file = open_regular_file(path_); !file) {
    const int error = errno;
    fail_errno(error, "cannot open {}", printable(path_));
  }
  begin();
  check(ARCHIVE(archive_read_open_filename)(tar_.get(), path_.c_str(), tar_piece_size));
}

TarReader::TarReader(TarReader& outer, const Entry& entry)
    : path_(str_format("{} in {}", entry.name, outer.path_)) {
  begin();
  const auto read = [](archive*, void* context, const void** piece) {
    auto& source = *static_cast<TarReader*>(context);
    *piece = source.buffer_.data();
    return ARCHIVE(archive_read_data)(source.tar_.get(), source.buffer_.data(),
                                      source.buffer_.size());
  };
  check(ARCHIVE(archive_read_open)(tar_.get(), &outer, nullptr, read, nullptr));
}

void TarReader::begin() {
  buffer_.resize(tar_piece_size);
  tar_ = {ARCHIVE(archive_read_new)(), ARCHIVE(archive_read_free)};
  if (!tar_) throw std::bad_alloc{};
  // Filters are enabled one by one, since some of libarchive's others run an external program.
  for (const TarCompression& compression : tar_compressions)
    check(libarchive().function<int(archive*)>(compression.read)(tar_.get()));
  check(ARCHIVE(archive_read_support_format_tar)(tar_.get()));
}

void TarReader::check(int64_t result) const {
  if (result < 0)
    fail(std::errc::bad_message, "cannot unpack {}: {}; pack or copy it again", printable(path_),
         last_error_of(tar_.get()));
}

std::optional<TarReader::Entry> TarReader::next() {
  archive_entry* header = nullptr;
  const int result = ARCHIVE(archive_read_next_header)(tar_.get(), &header);
  if (result == ARCHIVE_EOF) return std::nullopt;
  if (result != ARCHIVE_WARN) check(result);  // as for a name that the locale cannot spell
  const char* name = ARCHIVE(archive_entry_pathname)(header);
  const mode_t type =
      ARCHIVE(archive_entry_hardlink)(header) ? 0 : ARCHIVE(archive_entry_filetype)(header);
  return Entry{name ? name : "",
               S_ISREG(type)   ? Entry::Kind::file
               : S_ISDIR(type) ? Entry::Kind::folder
               : S_ISLNK(type) ? Entry::Kind::symbolic_link
                               : Entry::Kind::other,
               static_cast<uint64_t>(ARCHIVE(archive_entry_size)(header)),
               ARCHIVE(archive_entry_mtime)(header)};
}

void TarReader::copy_to(int fd, std::string_view name) {
  while (const int64_t size =
             ARCHIVE(archive_read_data)(tar_.get(), buffer_.data(), buffer_.size())) {
    check(size);
    write_all(fd, bytes_of(buffer_).first(size), name);
  }
}
#else
[[noreturn]] static void fail_without_libarchive() {
  fail(std::errc::not_supported,
       "this build of libprof has no archives; install libarchive-dev and build again");
}

TarWriter::TarWriter(std::string, int) { fail_without_libarchive(); }
void TarWriter::add_file(const std::string&, int) {}
void TarWriter::add_link(const std::string&, const std::string&) {}
void TarWriter::finish() {}
TarReader::TarReader(std::string) { fail_without_libarchive(); }
TarReader::TarReader(TarReader&, const Entry&) { fail_without_libarchive(); }
std::optional<TarReader::Entry> TarReader::next() { return std::nullopt; }
void TarReader::copy_to(int, std::string_view) {}
#endif

}  // namespace libprof::inline v1
