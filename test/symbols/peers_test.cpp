// Random addresses of real programs, beside llvm-symbolizer and eu-addr2line.

#include <map>
#include <random>

#include "libprof/base/files.hpp"
#include "libprof/symbols/binary_store.hpp"
#include "test/symbols/built_program.hpp"

namespace libprof::test {
namespace {

/// As `chain_of` has it, from the pairs of lines that both peers print after each address.
std::vector<Words> ask_peer(const Words& command, const std::vector<uint64_t>& addresses) {
  const ScratchFolder folder;
  std::string input;
  for (const uint64_t address : addresses) str_append(input, "{:#x}\n", address);
  const Words lines = lines_of(run(command, {.input = folder.write("addresses", input)}).out);
  std::vector<Words> chains;
  for (size_t at = 0; at < lines.size(); at++) {
    if (lines[at].starts_with("0x")) {
      chains.emplace_back();
    } else if (!lines[at].empty()) {
      const std::string function = lines[at].substr(0, lines[at].find(" inlined at "));
      const std::string& place = lines.at(++at);
      const size_t name = place.rfind('/') + 1;
      chains.back().push_back(
          function + " " + place.substr(name, place.find(':', place.find(':', name) + 1) - name));
    }
  }
  return chains;
}

class BesideSymbolizers : public testing::Test {
 protected:
  void SetUp() override {
    REQUIRE(!find_program("llvm-symbolizer").empty() && !find_program("eu-addr2line").empty(),
            "needs llvm-symbolizer and eu-addr2line");
  }

  void compare(const std::string& path, size_t count) {
    BinaryStore store{options_};
    Binary& binary = store.file(path);
    const ElfFile* described = binary.debug_elf() ? binary.debug_elf() : binary.elf();
    REQUIRE(described && described->find_section(".debug_info"), "needs the DWARF of " + path);
    for (const std::string& line : lines_of(run({"nm", "--defined-only", described->path()}).out)) {
      const std::string name = line.substr(line.rfind(' ') + 1);
      symbols_.emplace(name.substr(0, name.find('@')), std::stoull(line, nullptr, 16));
    }

    const ElfSection& text = *binary.elf()->find_section(".text");
    std::mt19937_64 random{6};
    std::vector<uint64_t> addresses(count);
    for (uint64_t& address : addresses) address = text.address + random() % text.size;
    const Symbolizer ours = Symbolizer::of_file(path, options_);
    const auto llvm = ask_peer({"llvm-symbolizer", "-a", "--no-demangle", "-e", path}, addresses);
    ASSERT_EQ(llvm.size(), count);

    std::vector<uint64_t> disputed;
    std::vector<Words> by_llvm;
    size_t inlined = 0;
    for (size_t index = 0; index < count; index++) {
      const Location location = ours.locate(addresses[index]);
      inlined += location.source.size() > 1;
      if (agrees(addresses[index], location, llvm[index])) continue;
      disputed.push_back(addresses[index]);
      by_llvm.push_back(llvm[index]);
    }
    EXPECT_GT(inlined, count / 10);
    const auto elfutils = ask_peer({"eu-addr2line", "-afi", "-e", path}, disputed);
    ASSERT_EQ(elfutils.size(), disputed.size());
    for (size_t index = 0; index < disputed.size(); index++) {
      const Location location = ours.locate(disputed[index]);
      const std::string answers = str_format(
          "{:#x}: {} {}\n  llvm {}\n  elfutils {}", disputed[index], location.symbol,
          testing::PrintToString(chain_of(location)), testing::PrintToString(by_llvm[index]),
          testing::PrintToString(elfutils[index]));
      EXPECT_TRUE(agrees(disputed[index], location, elfutils[index])) << answers;
    }
    std::printf("%s: %zu addresses, %zu in inlined calls, %zu not as llvm-symbolizer has them\n",
                path.c_str(), count, inlined, disputed.size());
  }

  void compare_templates(const std::string& compiler) {
    const std::string program = workload("templates.cpp", compiler + " -O2 -g -DWITH_LIBRARY");
    run({"objcopy", "-N", "marked", program});  // llvm-symbolizer takes a label for a function
    compare(program, 10'000);
  }

  static bool is_thorough() { return std::getenv("LIBPROF_THOROUGH"); }

 private:
  /// The peers name the real function after DWARF or after any of its symbols.
  bool agrees(uint64_t address, const Location& location, Words theirs) const {
    Words ours = chain_of(location);
    if (ours.empty()) ours.push_back(location.symbol + " :0");
    if (theirs.size() != ours.size()) return false;
    const auto function_and_place = [](const std::string& level) -> Words {
      return {level.substr(0, level.rfind(' ')), level.substr(level.rfind(' ') + 1)};
    };
    const Words our_last = function_and_place(ours.back());
    const Words their_last = function_and_place(theirs.back());
    const auto [first, last] = symbols_.equal_range(their_last[0]);
    const bool same_function =
        their_last[0] == (our_last[0].empty() ? "??" : our_last[0]) ||
        std::any_of(first, last, [&](const auto& symbol) {
          return !location.problem && symbol.second == address - location.symbol_offset;
        });
    const bool same_place =
        their_last[1] == our_last[1] || (their_last[1].ends_with(":0") && our_last[1] == ":0");
    return same_function && same_place && std::equal(ours.begin(), ours.end() - 1, theirs.begin());
  }

  const SymbolOptions options_{.demangle = false, .cache_folder = "", .debuginfod = false};
  std::multimap<std::string, uint64_t> symbols_;
};

TEST_F(BesideSymbolizers, OnTheCLibrary) {
  compare(*real_path(lines_of(run({"cc", "-print-file-name=libc.so.6"}).out).at(0)),
          is_thorough() ? 10'000 : 500);
}

TEST_F(BesideSymbolizers, OnPython) {
  REQUIRE(is_thorough(), "is slow: set LIBPROF_THOROUGH");
  REQUIRE(exists("/usr/bin/python3"), "needs Python");
  compare(*real_path("/usr/bin/python3"), 10'000);
}

TEST_F(BesideSymbolizers, OnTemplates) {
  REQUIRE(is_thorough(), "is slow: set LIBPROF_THOROUGH");
  compare_templates("g++");
}

TEST_F(BesideSymbolizers, OnTemplatesFromClang) {
  REQUIRE(is_thorough(), "is slow: set LIBPROF_THOROUGH");
  REQUIRE(!find_program("clang++").empty(), "needs clang");
  compare_templates("clang++");
}

}  // namespace
}  // namespace libprof::test
