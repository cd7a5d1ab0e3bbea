#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "libprof/elf/elf_file.hpp"
#include "libprof/unwind/expression.hpp"
#include "libprof/unwind/frame_row.hpp"
#include "test/support/process.hpp"

namespace libprof::test {
namespace {

using Code = std::vector<uint8_t>;

std::optional<uint64_t> value_of(const Code& code, std::optional<uint64_t> initial = std::nullopt) {
  RegisterFile registers;
  registers.set(7, 0x1000);
  registers.set(32, 0x401b);
  const uint64_t words[] = {0x1122334455667788, 42};
  StackMemory memory{0x1000, std::as_bytes(std::span{words})};
  return evaluate_expression(std::as_bytes(std::span{code}), registers, memory, initial);
}

TEST(Expression, Computes) {
  EXPECT_EQ(value_of({DW_OP_breg7, 8, DW_OP_deref}), 42);
  EXPECT_EQ(value_of({DW_OP_breg7, 0, DW_OP_deref_size, 2}), 0x7788);
  EXPECT_EQ(value_of({DW_OP_bregx, 32, 0x7f}), 0x401a);
  EXPECT_EQ(value_of({DW_OP_plus_uconst, 0x80, 1}, 2), 130);
  EXPECT_EQ(value_of({DW_OP_lit9, DW_OP_lit2, DW_OP_minus, DW_OP_lit3, DW_OP_shl}), 56);
  EXPECT_EQ(value_of({DW_OP_const1s, 0xf8, DW_OP_lit2, DW_OP_div, DW_OP_abs}), 4);
  EXPECT_EQ(value_of({DW_OP_const1s, 0xf8, DW_OP_lit1, DW_OP_shra, DW_OP_neg}), 4);
  EXPECT_EQ(value_of({DW_OP_const1s, 0xff, DW_OP_lit0, DW_OP_lt}), 1);
  EXPECT_EQ(value_of({DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot}), 2);
  EXPECT_EQ(value_of({DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot, DW_OP_pick, 2}), 3);
  EXPECT_EQ(value_of({DW_OP_lit1, DW_OP_lit2, DW_OP_swap, DW_OP_drop}), 2);
  // Counts 5 down to 0.
  EXPECT_EQ(value_of({DW_OP_lit5, DW_OP_lit1, DW_OP_minus, DW_OP_dup, DW_OP_bra, 0xfa, 0xff}), 0);
}

TEST(Expression, RefusesWhatHasNoValue) {
  for (const Code& code : std::vector<Code>{{},
                                            {DW_OP_breg3, 0},
                                            {DW_OP_breg7, 9, DW_OP_deref},
                                            {DW_OP_breg7, 0, DW_OP_deref_size, 9},
                                            {DW_OP_lit1, DW_OP_plus},
                                            {DW_OP_lit1, DW_OP_lit0, DW_OP_div},
                                            {DW_OP_lit1, DW_OP_lit1, DW_OP_call_frame_cfa},
                                            {DW_OP_const4u, 1},
                                            {DW_OP_lit1, DW_OP_skip, 0xfd, 0xff},
                                            {DW_OP_lit1, DW_OP_skip, 0xf0, 0xff},
                                            Code(65, DW_OP_lit0)})
    EXPECT_EQ(value_of(code), std::nullopt) << testing::PrintToString(code);
}

LinkedBytes section_of(const ElfFile& elf, std::string_view name) {
  const SectionBytes section = elf.section(name);
  return {section.bytes, section.address};
}

std::optional<FrameRow> row_in(const FrameSection& frames, uint64_t address) {
  const auto entry = frames.entry_from(address);
  if (!entry || address - entry->start >= entry->size) return std::nullopt;
  return row_at(*entry, frames.section(), address);
}

/// libdw gives each rule as an expression.
void expect_same_row(const FrameRow& row, Dwarf_Frame* frame) {
  bool is_signal_frame = false;
  EXPECT_EQ(row.return_column, dwarf_frame_info(frame, nullptr, nullptr, &is_signal_frame));
  EXPECT_EQ(row.is_signal_frame, is_signal_frame);
  Dwarf_Op room[3];
  Dwarf_Op* steps = nullptr;
  size_t count = 0;
  ASSERT_EQ(dwarf_frame_cfa(frame, &steps, &count), 0);
  ASSERT_EQ(row.cfa.kind == RegisterRule::is_register, count == 1 && steps->atom == DW_OP_bregx);
  if (row.cfa.kind == RegisterRule::is_register) {
    EXPECT_EQ(row.cfa.base, steps->number);
    EXPECT_EQ(row.cfa.offset, static_cast<int64_t>(steps->number2));
  }
  for (unsigned number = 0; number < unwind_register_count; number++) {
    ASSERT_EQ(dwarf_frame_register(frame, number, room, &steps, &count), 0);
    const bool is_saved =
        count == 2 && steps[0].atom == DW_OP_call_frame_cfa && steps[1].atom == DW_OP_plus_uconst;
    const RegisterRule& rule = row.registers[number];
    ASSERT_EQ(rule.kind == RegisterRule::at_cfa && rule.offset != 0, is_saved) << number;
    ASSERT_TRUE(!is_saved || rule.offset == static_cast<int64_t>(steps[1].number)) << number;
  }
}

void expect_libdw_agrees(const std::string& path, bool use_index) {
  const auto elf = ElfFile::try_open(path);
  ASSERT_TRUE(elf) << path;
  const FrameSection frames{FrameSection::Format::eh_frame, section_of(*elf, ".eh_frame"),
                            use_index ? section_of(*elf, ".eh_frame_hdr") : LinkedBytes{}};
  elf_version(EV_CURRENT);
  std::string image = contents_of(path);
  const std::unique_ptr<Elf, int (*)(Elf*)> peer{elf_memory(image.data(), image.size()), elf_end};
  const std::unique_ptr<Dwarf_CFI, int (*)(Dwarf_CFI*)> cfi{dwarf_getcfi_elf(peer.get()),
                                                            dwarf_cfi_end};
  const ElfSection& text = *elf->find_section(".text");
  std::mt19937_64 random{use_index};
  int described = 0;
  for (int i = 0; i < 5000 && !testing::Test::HasFailure(); i++) {
    const uint64_t address = text.address + random() % text.size;
    SCOPED_TRACE(testing::Message() << path << " at " << std::hex << address);
    const auto row = row_in(frames, address);
    Dwarf_Frame* frame = nullptr;
    ASSERT_EQ(row.has_value(), dwarf_cfi_addrframe(cfi.get(), address, &frame) == 0);
    if (row) expect_same_row(*row, frame);
    described += row.has_value();
    std::free(frame);
  }
  EXPECT_GT(described, 4000);
}

std::string library_of(const std::string& compiler, const std::string& name) {
  return lines_of(run({compiler, "-print-file-name=" + name}).out).at(0);
}

TEST(FrameRow, AgreesWithLibdw) {
  for (const char* name : {"libc.so.6", "libstdc++.so"})
    for (const bool use_index : {true, false})
      expect_libdw_agrees(library_of("c++", name), use_index);
}

TEST(FrameRow, AgreesWithLibdwOnArm64) {
  REQUIRE(!find_program("aarch64-linux-gnu-gcc").empty(), "needs the arm64 cross compiler");
  expect_libdw_agrees(library_of("aarch64-linux-gnu-gcc", "libc.so.6"), true);
}

TEST(FrameRow, ComesOnlyFromInsideADamagedSection) {
  const auto elf = ElfFile::try_open(workload("detours.c"));
  const ElfSection& text = *elf->find_section(".text");
  std::mt19937_64 random{1};
  const auto damaged = [&](Bytes bytes) {
    std::vector<std::byte> copy{bytes.begin(), bytes.end() - random() % 8};
    for (size_t i = 0; i < copy.size() / 64; i++)
      copy[random() % copy.size()] = std::byte(random());
    return copy;
  };
  const LinkedBytes section = section_of(*elf, ".eh_frame");
  const LinkedBytes header = section_of(*elf, ".eh_frame_hdr");
  int rows = 0;
  for (int round = 0; round < 2000; round++) {
    const auto entries = damaged(section.bytes);
    const auto index = round % 2 ? damaged(header.bytes) : std::vector<std::byte>{};
    const FrameSection frames{
        round % 8 ? FrameSection::Format::eh_frame : FrameSection::Format::debug_frame,
        {entries, section.address},
        {index, header.address}};
    for (int i = 0; i < 10; i++) {
      const auto row = row_in(frames, text.address + random() % text.size);
      if (!row) continue;
      rows++;
      ASSERT_LT(row->return_column, unwind_register_count);
      const Bytes expression = row->cfa.expression;
      ASSERT_TRUE(expression.empty() ||
                  (expression.data() >= entries.data() && &expression.back() <= &entries.back()));
    }
  }
  EXPECT_GT(rows, 2000);
}

}  // namespace
}  // namespace libprof::test
