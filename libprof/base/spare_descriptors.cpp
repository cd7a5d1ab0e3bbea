#include "libprof/base/spare_descriptors.hpp"

#include <linux/close_range.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <exception>

#include <libprof/error.hpp>

#include "libprof/base/thread.hpp"

namespace libprof::inline v1 {
namespace {

thread_local bool has_spare_table = false;

bool take_spare_table() {
  has_spare_table = true;
  if (syscall(SYS_close_range, 3, ~0U, CLOSE_RANGE_UNSHARE) == 0) return true;
  // Before Linux 5.9 the new table is a copy, in which a few places are enough.
  if (unshare(CLONE_FILES) != 0) return false;
  for (int fd = 3; fd < 16; fd++) close(fd);
  return true;
}

}  // namespace

bool with_spare_descriptors(const std::function<bool()>& attempt) {
  if (attempt()) return true;
  if (errno != EMFILE || has_spare_table) return false;
  int error = EMFILE;
  bool succeeded = false;
  std::exception_ptr thrown;
  try {
    start_thread("libprof-open", [&] {
      try {
        if (!take_spare_table()) return;
        succeeded = attempt();
        error = errno;
      } catch (...) {
        thrown = std::current_exception();
      }
    }).join();
  } catch (const Error&) {
    error = EMFILE;  // out of threads too
  }
  if (thrown) std::rethrow_exception(thrown);
  errno = error;
  return succeeded;
}

}  // namespace libprof::inline v1
