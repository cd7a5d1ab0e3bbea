// Stacks that are laid out by hand, for what cannot be made to happen on this machine.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "test/support/process.hpp"
#include "test/unwind/listed_code.hpp"

static size_t allocations = 0;

void* operator new(size_t size) {
  allocations++;
  return std::malloc(size);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }

namespace libprof::test {
namespace {

using testing::ElementsAre;

constexpr uint64_t text = 0x5500000000;  // where the binary's first page of code is mapped
constexpr uint64_t jit = 0x7000000000;
constexpr uint64_t stack_start = 0x7ff0000000;

// Each function starts at a multiple of 0x100.
constexpr uint64_t start = text, outer = text + 0x100, signer = text + 0x200, leaf = text + 0x300,
                   vectors = text + 0x400;
constexpr const char* arm64_source = R"(
  .globl _start
_start: .cfi_startproc; .cfi_undefined x30
  bl outer; .cfi_endproc
  .org 0x100
outer: .cfi_startproc
  stp x29, x30, [sp, -48]!; .cfi_def_cfa_offset 48; .cfi_offset x29, -48; .cfi_offset x30, -40
  mov x29, sp
  blr x0; .cfi_endproc
  .org 0x200
signer: .cfi_startproc; .cfi_b_key_frame
  hint 27; .cfi_negate_ra_state
  stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16; .cfi_offset x30, -8
  bl leaf; .cfi_endproc
  .org 0x300
leaf: .cfi_startproc
  nop; ret; .cfi_endproc
  .org 0x400
vectors: .cfi_startproc
  str x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -16
  .inst 0x043f57df  // addvl sp, sp, -2; the CFA is then sp + 16 + 16 * VG
  .cfi_escape 0x0f, 10, 0x8f, 16, 0x92, 46, 0, 0x08, 16, 0x1e, 0x22, 0x96
  bl leaf; .cfi_endproc
)";

UnwoundFrame at(uint64_t address) { return {address, false}; }
UnwoundFrame after(uint64_t address) { return {address, true}; }
/// The address of a word of the stack.
uint64_t slot(size_t index) { return stack_start + 8 * index; }

class Arm64Walk : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE(!find_program("aarch64-linux-gnu-gcc").empty(), "needs the arm64 cross compiler");
    const std::string program = folder_ / "program";
    const Outcome built = run({"aarch64-linux-gnu-gcc", "-nostdlib", "-static", "-o", program,
                               folder_.write("program.s", arm64_source)});
    ASSERT_EQ(built.status, 0) << built;
    const auto elf = ElfFile::try_open(program);
    code_.add(text, text + 0x1000, *elf->offset_of(elf->entry()), program);
    code_.add(jit, jit + 0x1000, 0, "");
  }

  UnwindEnd walk(uint64_t pc, uint64_t lr, uint64_t fp, size_t max_frames = 100) {
    uint64_t values[34] = {};
    values[33] = vg.value_or(0);
    values[29] = fp, values[30] = lr, values[31] = stack_start, values[32] = pc;
    return unwinder_.unwind(
        {abi, unwind_register_mask(UnwindMachine::arm64) | uint64_t{vg.has_value()} << arm64_vg,
         PackedSpan<uint64_t>{std::as_bytes(std::span{values}.first(vg ? 34 : 33))}},
        {std::as_bytes(std::span{stack}), capacity}, code_, max_frames, frames);
  }

  uint64_t abi = PERF_SAMPLE_REGS_ABI_64;
  std::optional<uint64_t> vg;
  std::vector<uint64_t> stack;
  size_t capacity = 8192;
  std::vector<UnwoundFrame> frames;

 private:
  ScratchFolder folder_;
  ListedCode code_;
  Unwinder unwinder_{UnwindMachine::arm64};
};

TEST_F(Arm64Walk, StripsSignatures) {
  // For address spaces of 48 and of 39 bits.
  for (const uint64_t signature : {0UL, 0x0035000000000000UL, 0x007fab8000000000UL}) {
    stack = {slot(2), (outer + 12) | signature, 0, start + 4, 0, 0, 0, 0};
    EXPECT_EQ(walk(leaf + 4, signer + 12, slot(0)), UnwindEnd::entry_point);
    EXPECT_THAT(frames,
                ElementsAre(at(leaf + 4), after(signer + 12), after(outer + 12), after(start + 4)));

    stack = {0, start + 4, 0, 0, 0, 0};
    EXPECT_EQ(walk(signer + 4, (outer + 12) | signature, slot(0)), UnwindEnd::entry_point);
    EXPECT_THAT(frames, ElementsAre(at(signer + 4), after(outer + 12), after(start + 4)));
  }
}

TEST_F(Arm64Walk, FindsTheStackPointerAgainAboveGeneratedCode) {
  // Both generated frames have locals above their frame records.
  stack = {slot(4), jit + 0x80, 1, 1, slot(10), outer + 12, 1, 1, 1, 1, 0, start + 4, 0, 0, 0, 0};
  EXPECT_EQ(walk(jit + 8, jit + 4, slot(0)), UnwindEnd::entry_point);
  EXPECT_THAT(frames,
              ElementsAre(at(jit + 8), after(jit + 0x80), after(outer + 12), after(start + 4)));

  stack = {0, start + 4, 0, 0, 0, 0};  // it has not made its frame yet
  EXPECT_EQ(walk(jit, outer + 12, slot(0)), UnwindEnd::entry_point);
  EXPECT_THAT(frames, ElementsAre(at(jit), after(outer + 12), after(start + 4)));
}

TEST_F(Arm64Walk, CrossesAFrameOfSveVectorsByTheirLength) {
  for (const uint64_t words : {2, 4, 8}) {
    vg = words;
    stack.assign(2 * words, 1);
    stack.insert(stack.end(), {start + 4, 0});
    EXPECT_EQ(walk(leaf, vectors + 12, 0), UnwindEnd::entry_point);
    EXPECT_THAT(frames, ElementsAre(at(leaf), after(vectors + 12), after(start + 4)));
  }
  vg.reset();
  EXPECT_NE(walk(leaf, vectors + 12, 0), UnwindEnd::entry_point);
  EXPECT_THAT(frames, ElementsAre(at(leaf), after(vectors + 12)));
}

TEST_F(Arm64Walk, AllocatesOnlyForNewRules) {
  stack = {slot(2), outer + 12, 0, start + 4, 0, 0, 0, 0};
  const auto allocations_of_a_walk = [&] {
    const size_t before = allocations;
    walk(leaf + 4, signer + 12, slot(0));
    return allocations - before;
  };
  EXPECT_GT(allocations_of_a_walk(), 0);
  EXPECT_EQ(allocations_of_a_walk(), 0);
  EXPECT_EQ(frames.size(), 4);
}

TEST_F(Arm64Walk, SaysWhyItEnds) {
  stack = {slot(2), outer + 12};
  EXPECT_EQ(walk(leaf, signer + 12, slot(0)), UnwindEnd::bad_data);
  capacity = 16;
  EXPECT_EQ(walk(leaf, signer + 12, slot(0)), UnwindEnd::dump_size);
  EXPECT_EQ(frames.size(), 3);
  EXPECT_EQ(walk(leaf, signer + 12, slot(0), 2), UnwindEnd::depth_limit);
  EXPECT_EQ(frames.size(), 2);
  EXPECT_EQ(walk(leaf, start + 4, 0, 2), UnwindEnd::entry_point);
  EXPECT_EQ(walk(leaf, 0x1234, 0), UnwindEnd::bad_data);
  EXPECT_THAT(frames, ElementsAre(at(leaf)));
  EXPECT_EQ(walk(jit + 8, jit + 4, 7), UnwindEnd::no_information);

  abi = PERF_SAMPLE_REGS_ABI_32;
  EXPECT_EQ(walk(leaf, start + 4, 0), UnwindEnd::no_information);
  EXPECT_THAT(frames, ElementsAre(at(leaf)));
  abi = PERF_SAMPLE_REGS_ABI_NONE;
  EXPECT_EQ(walk(leaf, start + 4, 0), UnwindEnd::entry_point);
  EXPECT_THAT(frames, ElementsAre());
}

TEST_F(Arm64Walk, EndsOnAnyStack) {
  std::mt19937_64 random{2};
  const auto word = [&] {
    const uint64_t choices[] = {slot(random() % 100), text + random() % 4 * 0x100 + 12, jit + 8,
                                0x46508001};
    return random() % 16 ? choices[random() % 4] : random();
  };
  size_t deepest = 0;
  for (int round = 0; round < 10000; round++) {
    stack.resize(random() % 100);
    std::generate(stack.begin(), stack.end(), word);
    walk(word(), word(), word(), SIZE_MAX);
    ASSERT_LE(frames.size(), stack.size() + 4);
    deepest = std::max(deepest, frames.size());
  }
  EXPECT_GE(deepest, 4);
}

}  // namespace
}  // namespace libprof::test
