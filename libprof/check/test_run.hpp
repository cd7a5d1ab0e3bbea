#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include <libprof/pmu.hpp>
#include <libprof/self_test.hpp>
#include <libprof/warning.hpp>

#include "libprof/base/descriptor.hpp"

namespace libprof::inline v1 {

/// One self-test on one CPU, to which the thread is bound. A test throws Error to be skipped.
struct TestRun {
  SelfTestResult& result;
  const PmuCatalog& pmus;
  /// The PMU of that CPU, if there is one.
  std::optional<Pmu> core;

  void expect_count(const std::string& what, double expected, double measured, double tolerance);
  /// That `part` is this many percent of `whole`. Of nothing, it is 0%.
  void expect_share(const std::string& what, double expected, double part, double whole,
                    double tolerance);
  void note(std::string text);
  void note_all(const Warnings& warnings);
};

[[noreturn]] void skip_test(std::string_view reason);

/// Calls `work` until it returns false, or the thread has spent this much CPU time.
void repeat_for(std::chrono::milliseconds cpu_time, const std::function<bool()>& work);

/// Memory that has not been touched, and has no huge pages: each page costs one fault.
MemoryMap fresh_pages(size_t count);

void test_instructions(TestRun& run);
void test_branches(TestRun& run);
void test_faults(TestRun& run);
void test_multiplexing(TestRun& run);
void test_user_space_reads(TestRun& run);
void test_core_kinds(TestRun& run);
void test_top_down(TestRun& run);

void test_sample_shares(TestRun& run);
void test_precise_addresses(TestRun& run);
void test_branch_stacks(TestRun& run);

}  // namespace libprof::inline v1
