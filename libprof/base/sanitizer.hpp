#pragma once

// A host that is built with ThreadSanitizer sees this library's calls of malloc, memcpy and
// pthreads, but not its atomic operations, unless the library is built that way too. These calls
// make up for that. The symbols are weak, and null in any other host.

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void __tsan_acquire(void* address);
[[gnu::weak, gnu::visibility("default")]] void __tsan_release(void* address);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace libprof::inline v1 {

inline bool host_has_thread_sanitizer() noexcept { return __tsan_acquire != nullptr; }

/// After an atomic operation that acquires `address`.
inline void annotate_acquire(const void* address) noexcept {
  if (host_has_thread_sanitizer()) [[unlikely]]
    __tsan_acquire(const_cast<void*>(address));
}

/// Before an atomic operation that releases `address`.
inline void annotate_release(const void* address) noexcept {
  if (host_has_thread_sanitizer()) [[unlikely]]
    __tsan_release(const_cast<void*>(address));
}

}  // namespace libprof::inline v1
