#pragma once

#include <optional>
#include <string>
#include <vector>

#include <libprof/export.hpp>
#include <libprof/recorded_binaries.hpp>
#include <libprof/symbolizer.hpp>
#include <libprof/warning.hpp>

namespace libprof::inline v1 {

/// What went into an archive, or came out of one. A plain value.
struct ArchiveContents {
  /// Sorted by path.
  std::vector<RecordedBinary> binaries;
  /// Where the recording is on this machine. Empty if the archive has none.
  std::string recording;
  /// What was left out, a line each, with the cause.
  Warnings warnings;
};

/// For `pack_archive`.
struct PackOptions {
  /// Where the binaries and their debug files are found.
  SymbolOptions symbols{};
  /// Whether the recording goes in too, and not only its binaries.
  bool with_recording = true;
};

/// Writes a tar file with all that another machine needs to name and unwind a recording: the
/// binaries that its samples hit, their debug files, the kernel's symbols and JIT maps. It is laid
/// out as a build-id cache. The name `archive` ends in ".tar", ".tar.zst", ".tar.gz", ".tar.bz2" or
/// ".tar.xz", which chooses the compression.
///
/// Throws if the recording cannot be read or the archive cannot be written, and then leaves none.
/// Any thread may call it.
LIBPROF_API ArchiveContents pack_archive(const std::string& recording, const std::string& archive,
                                         const PackOptions& options = {});

/// For `unpack_archive`.
struct UnpackOptions {
  /// The build-id cache. If absent, BuildIdCache::default_folder().
  std::optional<std::string> cache_folder{};
};

/// Puts the binaries of an archive, also one of `perf archive`, into the build-id cache, and its
/// recording into the cache's folder "recordings". The archive is untrusted: nothing is written
/// outside the cache, and none of its links, owners or permissions are used.
///
/// Throws if the archive is damaged or the cache cannot be written; the files before that place
/// stay, each of them whole. Any thread may call it.
LIBPROF_API ArchiveContents unpack_archive(const std::string& archive,
                                           const UnpackOptions& options = {});

}  // namespace libprof::inline v1
