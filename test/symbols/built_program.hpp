#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <libprof/build_id_cache.hpp>
#include <libprof/symbolizer.hpp>

#include "libprof/base/format.hpp"
#include "test/support/process.hpp"

namespace libprof::test {

/// "FUNCTION FILE:LINE" for each level, without the files' folders.
inline Words chain_of(const Location& location) {
  Words chain;
  for (const Location::Source& source : location.source)
    chain.push_back(str_format("{} {}:{}", source.function,
                               source.file.substr(source.file.rfind('/') + 1), source.line));
  return chain;
}

inline std::optional<UnnamedReason> reason_of(const Location& location) {
  return location.problem ? std::optional{location.problem->reason} : std::nullopt;
}

/// A folder in which workloads/templates.cpp is built, by commands that call it $SOURCE.
class BuiltProgram : public testing::Test {
 protected:
  static constexpr const char* outer = "shapes::outer(long, char const*)";

  static auto is_marked_chain() {
    return testing::ElementsAre("shapes::leaf(long) templates.cpp:9",
                                "shapes::Box<long>::middle() const templates.cpp:16",
                                std::string{outer} + " templates.cpp:23");
  }

  /// Runs the commands, and returns what they print.
  std::string shell(const std::string& commands) {
    const Outcome outcome =
        run({"sh", "-ec", commands},
            {.folder = folder.path(),
             .environment = {"SOURCE=" + source_path("test/workloads/templates.cpp")}});
    EXPECT_EQ(outcome.status, 0) << commands << "\n" << outcome;
    return outcome.out;
  }

  /// Builds ./program, and notes where its label is.
  void build(const std::string& commands) {
    shell(commands);
    marked = address_of("marked");
  }

  /// According to nm, of the first symbol whose mangled name ends so.
  uint64_t address_of(const std::string& ending, const std::string& file = "program") {
    for (const std::string& line : lines_of(shell("nm " + file)))
      if (line.ends_with(ending)) return std::stoull(line, nullptr, 16);
    ADD_FAILURE() << file << " has no symbol " << ending;
    return 0;
  }

  Location locate(uint64_t address) const {
    return Symbolizer::of_file(folder / "program", options).locate(address);
  }

  ScratchFolder folder;
  SymbolOptions options{.cache_folder = folder / "cache", .debug_folders = {folder / "debug"}};
  uint64_t marked = 0;
};

}  // namespace libprof::test
