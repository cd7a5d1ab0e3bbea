#pragma once

#include <gmock/gmock.h>

#include "libprof/elf/elf_file.hpp"
#include "test/support/made_recording.hpp"
#include "test/support/process.hpp"

namespace libprof::test {

/// A folder with files that the tools must not trust.
class ToolInput : public testing::Test {
 protected:
  static constexpr uint64_t base = 0x400000;

  void shell(const std::string& commands) {
    const Outcome outcome = run({"sh", "-ec", commands}, here);
    ASSERT_EQ(outcome.status, 0) << commands << "\n" << outcome;
  }

  /// In 4 GB of address space. AddressSanitizer reserves far more, so it goes without.
  Outcome tool(const std::string& line) {
    const std::string limit = has_address_sanitizer ? "" : "ulimit -v 4000000; ";
    return run({"sh", "-c", limit + "exec " + tool_path(line)}, here);
  }

  /// The tools that read all the records of ./perf.data, and name their addresses.
  static Words naming_tools() {
    return {"script -F +srcline", "report", "export -o out.html", "annotate"};
  }
  static Words reading_tools() {
    Words all = naming_tools();
    all.insert(all.end(), {"buildid-list --with-hits", "archive -o out.tar"});
    return all;
  }

  /// Each ends by itself, and says this.
  void expect_said(const Words& lines, const std::string& text) {
    for (const std::string& line : lines) {
      const Outcome outcome = tool(line);
      EXPECT_LE(outcome.status, 1) << line << "\n" << outcome;
      EXPECT_THAT(outcome.err, testing::HasSubstr(text)) << line;
    }
  }

  void save(MadeRecording& made) { folder.write("perf.data", contents_of(made.save())); }

  /// Samples all over the code of ./program, as it is now.
  void sample_program(MadeRecording& made) {
    const auto elf = ElfFile::open(folder / "program");
    const ElfSection& text = *elf->find_section(".text");
    made.map(MadeRecording::pid, base, elf->size(), folder / "program");
    for (uint64_t offset = text.offset; offset < text.offset + text.size; offset += 4)
      made.sample_at(MadeRecording::pid, MadeRecording::pid, {base + offset});
  }

  ScratchFolder folder;
  RunOptions here{.folder = folder.path(),
                  .environment = {"HOME=" + folder.path(),
                                  "SOURCE=" + source_path("test/workloads/templates.cpp")}};
};

}  // namespace libprof::test
