#pragma once

// What the parts of hostile-host share. It exits with 1 at the first thing that is wrong.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <libprof/profiler.hpp>

#include "libprof/base/sanitizer.hpp"

namespace libprof::test {

[[noreturn]] void fail_check(std::string_view what, const char* file, int line);
#define CHECK(condition) ((condition) ? void() : fail_check(#condition, __FILE__, __LINE__))
#define CHECK_BETWEEN(value, low, high) check_between(value, low, high, #value, __FILE__, __LINE__)
void check_between(double value, double low, double high, const char* what, const char* file,
                   int line);

/// Its periods are nanoseconds, and it reads no debug information.
ProfilerOptions quick_profiler();
uint64_t samples_in(const Profile& profile, const std::string& key, std::string_view value);

extern "C" void use_cpu(double milliseconds);
/// Causes one page fault for each.
void touch_pages(size_t count);
/// Lowers the hard limit too.
void limit_descriptors(size_t count);
void set_default_stack_size(size_t bytes);
/// Whether a thread can have a table of descriptors of its own.
bool has_private_tables();
/// Calls `body` in a forked child, which must end with status 0.
void in_child(const std::function<void()>& body);

/// The host's own files, which libprof must not read, write or close.
class HostFiles {
 public:
  /// Opens up to `count` more, and returns how many it could. Some are epolls, which share their
  /// inode with events.
  size_t open(size_t count);
  void check() const;
  /// Checks them, and closes the newest until `count` are left.
  void keep(size_t count);
  /// Checks them, and closes every descriptor but the standard streams.
  void close_everything();
  size_t size() const { return files_.size(); }

 private:
  struct File {
    int fd;
    bool is_epoll;
  };
  std::vector<File> files_;
};

/// False if there is none of that name.
bool run_scenario(std::string_view name);
void run_random_host(unsigned seed, const std::string& plugin);

}  // namespace libprof::test
