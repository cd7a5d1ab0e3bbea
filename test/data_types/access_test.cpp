// What each instruction touches, in code that is compiled here and never runs.

#include <elf.h>
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "libprof/config.hpp"
#include "libprof/data_types/analyser.hpp"
#include "libprof/symbols/binary_store.hpp"
#include "test/support/process.hpp"

namespace libprof::test {
namespace {

using testing::Contains;
using testing::IsEmpty;

class Analysed {
 public:
  explicit Analysed(const std::string& path) : binary_(store_.file(path)) {}

  AccessAnalyser::Function* function(const std::string& name) {
    std::vector<const Symbol*> symbols = binary_.symbols_named(name);
    if (symbols.empty()) symbols = binary_.symbols_named(name + ".isra.0");
    return symbols.empty() ? nullptr : analyser_.function_at(binary_, symbols[0]->start);
  }

  /// The paths of the fields of structs that a function touches.
  std::set<std::string> fields_in(const std::string& name) {
    std::set<std::string> paths;
    if (AccessAnalyser::Function* found = function(name))
      for (const AccessAnalyser::Listed& each : analyser_.list(*found, false))
        if (each.access.shape && each.access.shape->has_parts()) paths.insert(each.access.path());
    return paths;
  }

 private:
  BinaryStore store_;
  Binary& binary_;
  AccessAnalyser analyser_{{}};
};

class Variables : public testing::TestWithParam<const char*> {};

TEST_P(Variables, EachKindHasItsFieldAndNoOther) {
  const std::string command = GetParam();
  REQUIRE(!find_program(words_of(command)[0]).empty(), "needs " + words_of(command)[0]);
  const bool is_arm64 = command.find("aarch64") != command.npos;
  REQUIRE(!is_arm64 || LIBPROF_HAVE_CAPSTONE, "built without Capstone");
  REQUIRE(is_arm64 || LIBPROF_HAVE_ZYDIS, "built without Zydis");
  REQUIRE(command.find("lld") == command.npos || !find_program("ld.lld").empty(), "needs lld");
  Analysed program{workload("variables.c", command)};
  using Paths = std::set<std::string>;
  for (const std::string field :
       {"global", "file_static", "function_static", "thread_local_", "stack", "indexed",
        "odd_stride", "spilled", "result", "inlined", "in_switch", "walked", "context", "atomic",
        "in_member_array", "next"}) {
    // Unoptimised, nothing is inlined.
    if (field == "inlined" && command.find("-O0") != command.npos) continue;
    EXPECT_EQ(program.fields_in("touch_" + field), Paths{field});
  }
  EXPECT_EQ(program.fields_in("touch_pointer_result"), (Paths{"pick", "pointer_result"}));
  EXPECT_THAT(program.fields_in("touch_replaced"), Contains("replaced"));
  EXPECT_EQ(program.fields_in("touch_untyped"), Paths{"untyped"});
  EXPECT_EQ(program.fields_in("touch_matrix"), Paths{"matrix[][]"});
  EXPECT_EQ(program.fields_in("touch_counts"), Paths{"counts[]"});
  EXPECT_EQ(program.fields_in("touch_flexible"), Paths{"flexible[]"});
  EXPECT_EQ(program.fields_in("touch_bitfield"), Paths{"low|bitfield"});
  for (const std::string way : {"cast", "past_the_end", "at_any_byte"}) {
    ASSERT_TRUE(program.function("touch_nothing_" + way));
    EXPECT_THAT(program.fields_in("touch_nothing_" + way), IsEmpty()) << way;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Compilers, Variables,
    testing::Values(
        "gcc -O2 -g", "gcc -O0 -g", "gcc -O3 -gdwarf-4 -fno-pie -no-pie",
        "gcc -O2 -g -fPIC -shared", "gcc -Os -g -flto -fno-omit-frame-pointer",
        "gcc -O2 -g -gsplit-dwarf", "clang -O2 -g", "clang -O0 -g", "clang -O2 -g -fPIC -shared",
        "aarch64-linux-gnu-gcc -O2 -g -mno-outline-atomics",
        "aarch64-linux-gnu-gcc -O2 -g -march=armv8.3-a -mbranch-protection=standard -fPIC -shared",
        "clang --target=aarch64-linux-gnu -O2 -g -mno-outline-atomics -nostdlib -static -e main "
        "-fuse-ld=lld"));

TEST(Access, NarrowIndexesAndDowncastsHaveTheirFieldOrNone) {
  REQUIRE(LIBPROF_HAVE_ZYDIS, "built without Zydis");
  using Paths = std::set<std::string>;
  for (const std::string compiler : {"g++", "clang++"}) {
    REQUIRE(!find_program(compiler).empty(), "needs " + compiler);
    SCOPED_TRACE(compiler);
    Analysed program{workload("casts.cpp", compiler + " -O2 -g")};
    for (const std::string way : {"low_word", "low_byte", "register_mask"})
      EXPECT_EQ(program.fields_in(way), Paths{"wanted"}) << way;
    for (const std::string way : {"unnamed_cast", "named_cast"})
      EXPECT_EQ(program.fields_in(way), Paths{"radius"}) << way;
    EXPECT_EQ(program.fields_in("cast_to_grandchild"), Paths{"hole"});
    EXPECT_EQ(program.fields_in("cast_from_second_base"), Paths{"serial"});
    for (const std::string way : {"unknown_stride", "ambiguous_cast", "next_of_array"}) {
      ASSERT_TRUE(program.function(way));
      EXPECT_THAT(program.fields_in(way), IsEmpty()) << way;
    }
  }
}

TEST(Access, DamagedDebugInformationIsSurvived) {
  REQUIRE(LIBPROF_HAVE_ZYDIS, "built without Zydis");
  const std::string path = workload("variables.c", "gcc -O2 -g");
  const std::string original = contents_of(path);
  const std::unique_ptr<ElfFile> elf = ElfFile::open(path);
  const ScratchFolder folder;
  std::mt19937 random{1};
  size_t typed = 0;
  for (int round = 0; round < (std::getenv("LIBPROF_THOROUGH") ? 5000 : 100); round++) {
    std::string bytes = original;
    const char* names[] = {".debug_info", ".debug_loclists", ".text", ".debug_abbrev"};
    const ElfSection* section = elf->find_section(names[round % 4]);
    for (int change = 0; change < 6; change++)
      bytes[section->offset + random() % section->size] = static_cast<char>(random());
    Analysed program{folder.write("damaged", bytes)};
    for (const char* name : {"global", "stack", "in_switch", "walked", "in_member_array", "next"})
      error_of([&] { typed += program.fields_in(std::string{"touch_"} + name).size(); });
  }
  EXPECT_GT(typed, 0U);
}

TEST(Instruction, AnyBytesDecodeAndAreSpelled) {
  REQUIRE(LIBPROF_HAVE_ZYDIS && LIBPROF_HAVE_CAPSTONE, "built without a disassembler");
  std::mt19937 random{2};
  std::string code(100'000, '\0');
  for (char& byte : code) byte = static_cast<char>(random());
  for (const uint16_t machine : {EM_X86_64, EM_AARCH64}) {
    const std::unique_ptr<Disassembler> disassembler = Disassembler::open(machine);
    for (Bytes rest = bytes_of(code); !rest.empty();) {
      const Instruction instruction = disassembler->decode(rest, 0x1000);
      ASSERT_GT(instruction.length, 0);
      ASSERT_LE(instruction.length, rest.size());
      ASSERT_NE(disassembler->text(rest, 0x1000, false), "");
      rest = rest.subspan(instruction.length);
    }
  }
  EXPECT_THAT(error_of([] { Disassembler::open(EM_RISCV); }),
              testing::HasSubstr("x86-64 and arm64"));
}

TEST(Skid, BlamesTheAccessThatRetiredLast) {
  REQUIRE(LIBPROF_HAVE_ZYDIS, "built without Zydis");
  const std::string_view code{
      "\x48\x8b\x07"      // 0      mov (%rdi), %rax
      "\x48\xff\xc8"      // 1  a:  dec %rax
      "\x75\xfb"          // 2      jne a
      "\x48\x39\x47\x08"  // 3      cmp %rax, 8(%rdi)
      "\x74\x05"          // 4      je b
      "\xff\x57\x10"      // 5      call *16(%rdi)
      "\xf3\xa4"          // 6      rep movsb
      "\xc3"};            // 7  b:  ret
  const AddressRange range{0x1000, 0x1000 + code.size()};
  const ControlFlow flow{*Disassembler::open(EM_X86_64),
                         {&range, 1},
                         {[&](uint64_t, uint64_t) { return std::string{code}; },
                          [](const Instruction&) { return false; }}};
  ASSERT_EQ(flow.instructions().size(), 8U);
  using Indexes = std::vector<uint32_t>;
  std::vector<uint64_t> samples(8);
  const auto blamed = [&](uint32_t index, Skid skid = Skid::variable) {
    return suspects_of(flow, index, skid, samples);
  };
  EXPECT_EQ(blamed(0, Skid::none).instructions, Indexes{0});
  EXPECT_THAT(blamed(0, Skid::instruction_fetch).instructions, IsEmpty());
  EXPECT_THAT(blamed(0).instructions, IsEmpty());
  EXPECT_THAT(blamed(2).instructions, IsEmpty());
  EXPECT_EQ(blamed(5).instructions, Indexes{3}) << "a fused comparison";
  EXPECT_THAT(blamed(5, Skid::one_instruction).instructions, IsEmpty());
  EXPECT_EQ(blamed(6).instructions, Indexes{6}) << "an unfinished string instruction";
  EXPECT_THAT(blamed(7).instructions, Contains(3));

  samples[4] = samples[5] = 50;
  EXPECT_THAT(blamed(5).instructions, IsEmpty()) << "one that is not fused";

  // The head of a loop has the load's stall, or else just its share of the loop.
  samples[1] = 100;
  samples[2] = 3;
  EXPECT_EQ(blamed(1).instructions, Indexes{0});
  EXPECT_FALSE(blamed(1).doubtful);
  samples[2] = 80;
  EXPECT_TRUE(blamed(1).doubtful);
}

}  // namespace
}  // namespace libprof::test
