#include "libprof/base/spare_descriptors.hpp"

#include <cerrno>
#include <exception>

#include <libprof/error.hpp>

#include "libprof/base/descriptor_table.hpp"
#include "libprof/base/thread.hpp"

namespace libprof::inline v1 {
namespace {

thread_local bool has_spare_table = false;

}  // namespace

bool with_spare_descriptors(const std::function<bool()>& attempt) {
  if (attempt()) return true;
  if (errno != EMFILE || has_spare_table) return false;
  int error = EMFILE;
  bool succeeded = false;
  std::exception_ptr thrown;
  std::shared_ptr<DescriptorTable> table;  // outlives its thread
  try {
    start_thread("libprof-open", [&] {
      has_spare_table = true;
      try {
        table = DescriptorTable::make_private({});
        if (!table) return;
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
