#include "libprof/check/test_run.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "libprof/base/fail.hpp"

namespace libprof::inline v1 {
namespace {

std::string on_core(const std::string& text, const std::optional<Pmu>& core) {
  return core && core->is_hybrid() ? str_format("{} ({})", text, core->name()) : text;
}

std::chrono::nanoseconds thread_cpu_time() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return std::chrono::seconds{now.tv_sec} + std::chrono::nanoseconds{now.tv_nsec};
}

}  // namespace

void TestRun::expect_count(const std::string& what, double expected, double measured,
                           double tolerance) {
  result.figures.push_back({on_core(what, core), "", expected, measured, tolerance});
}

void TestRun::expect_share(const std::string& what, double expected, double part, double whole,
                           double tolerance) {
  result.figures.push_back(
      {on_core(what, core), "%", expected, whole > 0 ? 100 * part / whole : 0, tolerance});
}

void TestRun::note(std::string text) {
  if (std::count(result.notes.begin(), result.notes.end(), text) == 0)
    result.notes.push_back(std::move(text));
}

void TestRun::note_all(const Warnings& warnings) {
  for (const Warning& warning : warnings) note(warning);
}

void skip_test(std::string_view reason) { fail(std::errc::not_supported, "{}", reason); }

void repeat_for(std::chrono::milliseconds cpu_time, const std::function<bool()>& work) {
  const auto end = thread_cpu_time() + cpu_time;
  while (work() && thread_cpu_time() < end) continue;
}

MemoryMap fresh_pages(size_t count) {
  MemoryMap memory{count * page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS};
  if (const int error = errno; !memory) fail_errno(error, "cannot map {} pages", count);
  madvise(memory.bytes().data(), memory.bytes().size(), MADV_NOHUGEPAGE);
  // After `mlockall` a mapping starts with all of its pages.
  munlock(memory.bytes().data(), memory.bytes().size());
  madvise(memory.bytes().data(), memory.bytes().size(), MADV_DONTNEED);
  return memory;
}

}  // namespace libprof::inline v1
