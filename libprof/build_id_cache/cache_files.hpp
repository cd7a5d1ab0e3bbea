#pragma once

// The cache keeps a binary's files in NAME/BUILD_ID/, and .build-id/XX/REST links to that folder.

#include <functional>

#include <libprof/build_id_cache.hpp>

#include "libprof/elf/elf_file.hpp"

namespace libprof::inline v1 {

/// Where `file`, such as "elf", would be. Empty without a cache or a build id.
std::string cached_path(const BuildIdCache& cache, Bytes build_id, std::string_view file);
bool is_cached(const BuildIdCache& cache, Bytes build_id, std::string_view file);

/// Makes a file that only its owner may read, and its folders. Others see all of it or none.
void write_atomically(const std::string& path, const std::function<void(int fd)>& write);

/// Writes one of a binary's files. `name` is untrusted: no name leads out of the cache.
void put_in_cache(const BuildIdCache& cache, Bytes build_id, std::string_view name,
                  std::string_view file, const std::function<void(int fd)>& write);
void put_in_cache(const BuildIdCache& cache, Bytes build_id, std::string_view name,
                  std::string_view file, Bytes contents);
/// Does nothing if a sound copy is there, unless `replace`.
void put_in_cache(const BuildIdCache& cache, std::string_view name, std::string_view file,
                  const ElfFile& elf, bool replace = false);

}  // namespace libprof::inline v1
