#include <unistd.h>

#include <chrono>
#include <cstdlib>

#include "libprof/base/fail.hpp"
#include "libprof/base/shared_library.hpp"
#include "libprof/base/text.hpp"
#include "libprof/config.hpp"
#include "libprof/symbols/search/search.hpp"

#if LIBPROF_HAVE_DEBUGINFOD
#include <elfutils/debuginfod.h>
#endif

namespace libprof::inline v1 {

#if LIBPROF_HAVE_DEBUGINFOD
namespace {

/// Where the client keeps what it has fetched, by the rules of debuginfod-client-config(7).
std::string debuginfod_cache_folder() {
  if (const char* given = secure_getenv("DEBUGINFOD_CACHE_PATH")) return given;
  const std::string home = secure_getenv("HOME") ?: "";
  if (std::string old = home + "/.debuginfod_client_cache"; access(old.c_str(), F_OK) == 0)
    return old;
  const char* caches = secure_getenv("XDG_CACHE_HOME");
  return (caches && *caches ? caches : home + "/.cache") + "/debuginfod_client";
}

/// One request to the debuginfod servers.
class DebuginfodRequest {
 public:
  DebuginfodRequest(const BinaryContext& context, std::string_view name)
      : context_(context), progress_{.binary = std::string{name}} {}

  /// The path of the file in the client's cache, or empty.
  std::string run(Download what, Bytes build_id) {
    const std::unique_ptr<debuginfod_client, void (*)(debuginfod_client*)> client{
        LIBPROF_LOADED(library, debuginfod_begin)(), LIBPROF_LOADED(library, debuginfod_end)};
    if (!client) return {};
    // The client calls it at least once a second, also while no server answers.
    running = this;
    LIBPROF_LOADED(library, debuginfod_set_progressfn)(client.get(), follow);
    auto* const find = what == Download::executable
                           ? LIBPROF_LOADED(library, debuginfod_find_executable)
                           : LIBPROF_LOADED(library, debuginfod_find_debuginfo);
    char* path = nullptr;
    const Descriptor file{find(client.get(),
                               reinterpret_cast<const unsigned char*>(build_id.data()),
                               static_cast<int>(build_id.size()), &path)};
    running = nullptr;
    const std::unique_ptr<char, void (*)(void*)> owner{path, std::free};
    return file && path ? path : "";
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// Linking the client would load curl and thirty more libraries into every program.
  static const SharedLibrary& library() {
    static const SharedLibrary client{"libdebuginfod.so.1", "downloads debug files"};
    return client;
  }

  /// The client's own timeout is 90 s, and for each file anew.
  static std::chrono::seconds patience() {
    const char* given = secure_getenv("DEBUGINFOD_TIMEOUT");
    const int32_t seconds = parse_integer<int32_t>(trim(given ? given : "")).value_or(30);
    return std::chrono::seconds{seconds > 0 ? seconds : INT32_MAX};
  }

  static int follow(debuginfod_client* client, long done, long total) noexcept {
    std::atomic<DownloadsEnd>& end = *running->context_.downloads_end;
    try {
      // Until a server has answered, `done` counts the calls.
      const bool answered = LIBPROF_LOADED(library, debuginfod_get_url)(client) != nullptr;
      if (end == DownloadsEnd::none)
        if (const DownloadsEnd now = running->advance(answered ? done : 0, total);
            now != DownloadsEnd::none)
          end = now;
    } catch (...) {
      end = DownloadsEnd::cancelled;
    }
    return end != DownloadsEnd::none;
  }

  DownloadsEnd advance(long done, long total) {
    const Clock::time_point now = Clock::now();
    if (const auto received = static_cast<uint64_t>(std::max(done, 0L));
        received != progress_.received) {
      progress_.received = received;
      progress_.size = static_cast<uint64_t>(std::max(total, 0L));
      advanced_at_ = now;
    }
    progress_.seconds = std::chrono::duration<double>{now - began_at_}.count();
    const auto& on_download = context_.options.on_download;
    if (on_download && !on_download(progress_)) return DownloadsEnd::cancelled;
    return now - advanced_at_ >= patience() ? DownloadsEnd::stalled : DownloadsEnd::none;
  }

  static inline thread_local DebuginfodRequest* running = nullptr;

  const BinaryContext& context_;
  DownloadProgress progress_;
  Clock::time_point began_at_ = Clock::now();
  Clock::time_point advanced_at_ = began_at_;
};

}  // namespace

std::unique_ptr<ElfFile> download(const BinaryContext& context, Download what, Bytes build_id,
                                  std::string_view name) try {
  const char* servers = secure_getenv("DEBUGINFOD_URLS");
  if (!context.options.debuginfod || build_id.empty() || !servers || !*servers) return nullptr;
  const std::string cached = str_format("{}/{}/{}", debuginfod_cache_folder(), to_hex(build_id),
                                        what == Download::executable ? "executable" : "debuginfo");
  // The servers are then left alone, but what they gave earlier still serves.
  if (*context.downloads_end != DownloadsEnd::none) return open_matching(cached, build_id);
  const std::string path = DebuginfodRequest{context, name}.run(what, build_id);
  // After a request that was cut off, the client notes in an empty file that no server has it.
  if (struct stat status{}; *context.downloads_end != DownloadsEnd::none &&
                            lstat(cached.c_str(), &status) == 0 && status.st_size == 0)
    unlink(cached.c_str());
  return open_matching(path, build_id);
} catch (const Error&) {
  return nullptr;
}
#else
std::unique_ptr<ElfFile> download(const BinaryContext&, Download, Bytes, std::string_view) {
  return nullptr;
}
#endif

}  // namespace libprof::inline v1
