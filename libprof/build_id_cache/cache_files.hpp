#pragma once

// The cache keeps a binary's files in NAME/BUILD_ID/, and .build-id/XX/REST links to that folder.

#include <functional>

#include <libprof/build_id_cache.hpp>
#include <libprof/warning.hpp>

#include "libprof/elf/elf_file.hpp"

namespace libprof::inline v1 {

/// Where `file`, such as "elf", would be. Empty without a cache or a build id.
std::string cached_path(const BuildIdCache& cache, Bytes build_id, std::string_view file);
bool is_cached(const BuildIdCache& cache, Bytes build_id, std::string_view file);

/// Makes a file that only its owner may read, and its folders. Others see all of it or none.
void write_atomically(const std::string& path, const std::function<void(int fd)>& write);

/// NAME/BUILD_ID, as a relative path. `name` is untrusted: no name leads out of the cache.
std::string entry_folder(Bytes build_id, std::string_view name);

/// Where binaries' files are copied to: a cache, or something in its layout, such as an archive.
class CacheWriter {
 public:
  using Write = std::function<void(int fd)>;
  using Put = std::function<void(Bytes build_id, std::string_view name, std::string_view file,
                                 const Write& write)>;

  CacheWriter(BuildIdCache cache) : cache_(std::move(cache)) {}
  /// `put` gets every file.
  explicit CacheWriter(Put put) : cache_(""), put_(std::move(put)) {}

  /// Whether a binary with this build id can be kept.
  bool accepts(Bytes build_id) const;
  /// If it has the file, the binary also counts as used now.
  bool has(Bytes build_id, std::string_view file) const;

  void put(Bytes build_id, std::string_view name, std::string_view file, const Write& write) const;
  void put(Bytes build_id, std::string_view name, std::string_view file, Bytes contents) const;
  /// Does nothing if a sound copy is there, unless `replace`.
  void put(std::string_view name, std::string_view file, const ElfFile& elf,
           bool replace = false) const;

  /// Warns if the cache is large. Measuring it takes a walk, so that is done only if this object
  /// has added to it, and then once an hour, or after copying that took much longer anyway.
  void check_size(Warnings& warnings) const;

 private:
  BuildIdCache cache_;
  Put put_;
  mutable uint64_t bytes_added_ = 0;
};

/// The file whose time says when `check_size` last measured the cache.
std::string size_stamp_path(const BuildIdCache& cache);

}  // namespace libprof::inline v1
