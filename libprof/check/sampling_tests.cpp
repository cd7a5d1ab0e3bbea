// The self-tests of sampling. All sample user space only, which any user may.

#include <sys/mman.h>

#include <cmath>
#include <random>

#include <libprof/memory_events.hpp>
#include <libprof/sampler.hpp>

#include "libprof/base/format.hpp"
#include "libprof/check/known_programs.hpp"
#include "libprof/check/test_run.hpp"

namespace libprof::inline v1 {
namespace {

bool lies_in(uint64_t address, uint64_t start, uint64_t size) { return address - start < size; }

/// Repeats `work` under the sampler until `visit` has returned true for `wanted` samples, or a
/// second of CPU time has passed.
void sample_work(TestRun& run, Sampler& sampler, size_t wanted, const std::function<void()>& work,
                 const std::function<bool(const Record&, const Sample&)>& visit) {
  size_t seen = 0;
  const Sampler::Visitor on_record = [&](const Record& record) {
    if (const auto sample = record.sample()) seen += visit(record, *sample);
  };
  repeat_for(std::chrono::seconds{1}, [&] {
    work();
    sampler.drain(on_record);
    return seen < wanted;
  });
  sampler.stop();
  sampler.flush(on_record);
  for (const RecordedEvent& event : sampler.events())
    run.note(str_format("sampled {} with precise_ip {}", event.name, +event.attr->precise_ip));
  run.note(str_format("judged {} samples", seen));
  run.note_all(sampler.summary().warnings);
}

}  // namespace

void test_sample_shares(TestRun& run) {
  Sampler sampler{Target::this_thread(), {.user_only = true}};
  // Rounds of one length could keep step with the sampling period.
  std::minstd_rand lengths{1};
  double in_a = 0, in_b = 0;
  sample_work(
      run, sampler, 1500,
      [&] {
        const uint64_t turns = 1000 + lengths() % 2000;
        libprof_loop_a(3 * turns);
        libprof_loop_b(turns);
      },
      [&](const Record&, const Sample& sample) {
        const bool is_a = lies_in(sample.ip().value_or(0), address_of(libprof_loop_a), loop_size);
        const bool is_b = lies_in(sample.ip().value_or(0), address_of(libprof_loop_b), loop_size);
        in_a += is_a;
        in_b += is_b;
        return is_a || is_b;
      });
  // The tolerance is five standard errors. It stops widening below 100 samples, so that too few
  // samples cannot make the test pass.
  const double tolerance = 1 + 500 * std::sqrt(0.75 * 0.25 / std::max(in_a + in_b, 100.0));
  run.expect_share("samples in the loop with 3 of 4 turns", 75, in_a, in_a + in_b, tolerance);
}

void test_precise_addresses(TestRun& run) {
  const auto events = memory_events(run.pmus, {.loads = false});
  if (!events) skip_test("no PMU here samples memory accesses, as PEBS and IBS do");
  Sampler sampler{*events,
                  Target::this_thread(),
                  {.sample_fields = PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC, .user_only = true}};
  constexpr uint64_t stride = 64;
  const MemoryMap memory = fresh_pages(64);
  const std::span<std::byte> buffer = memory.bytes();
  double with_address = 0, with_ip = 0, with_both = 0;
  sample_work(
      run, sampler, 300,
      [&] {
        // Dropping the pages makes some stores fault, and their samples must have addresses too.
        madvise(buffer.data(), buffer.size(), MADV_DONTNEED);
        for (int pass = 0; pass < 50; pass++)
          libprof_stores(buffer.data(), buffer.size() / stride, stride);
      },
      [&](const Record& record, const Sample& sample) {
        if (!(record.misc() & PERF_RECORD_MISC_EXACT_IP)) return false;
        const uint64_t address = sample.address().value_or(0);
        const bool right_address =
            lies_in(address, address_of(buffer.data()), buffer.size()) && address % stride == 0;
        const bool right_ip = sample.ip() == address_of(libprof_stores);
        with_address += right_address;
        with_ip += right_ip;
        with_both += right_address && right_ip;
        return right_address || right_ip;
      });
  run.expect_share("exact samples of the buffer that name the store", 100, with_both, with_address,
                   2);
  // IBS marks the data address of some operations as not valid.
  run.expect_share("exact samples of the store that name the buffer", 100, with_both, with_ip, 10);
}

void test_branch_stacks(TestRun& run) {
  Sampler sampler{
      "cycles",
      Target::this_thread(),
      {.branch_filter = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER, .user_only = true}};
  const uint64_t start = address_of(libprof_jumps);
  constexpr uint64_t size = jump_blocks * jump_block_size;
  double samples = 0, with_stack = 0, branches = 0, right = 0;
  sample_work(
      run, sampler, 300, [] { libprof_jumps(500'000); },
      [&](const Record&, const Sample& sample) {
        if (!lies_in(sample.ip().value_or(0), start, size)) return false;
        const BranchStack stack = sample.branch_stack().value_or(BranchStack{});
        const double earlier = branches;
        for (const Branch branch : stack.branches) {
          if (!lies_in(branch.from, start, size)) continue;
          const uint64_t block = (branch.from - start) / jump_block_size;
          branches++;
          right += branch.from == start + block * jump_block_size + jump_offset &&
                   branch.to == start + (block + 1) % jump_blocks * jump_block_size;
        }
        samples++;
        with_stack += branches > earlier;
        return true;
      });
  run.expect_share("samples in the loop that have its branches", 100, with_stack, samples, 10);
  // The return from the loop, and interrupts, are branches out of it too.
  run.expect_share("branches with the right source and target", 100, right, branches, 5);
}

}  // namespace libprof::inline v1
