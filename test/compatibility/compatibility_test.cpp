// What each release promised still holds. Its folder never changes.

#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "libprof/config.hpp"
#include "test/support/process.hpp"

namespace libprof::test {
namespace {

namespace fs = std::filesystem;
using testing::IsEmpty;

constexpr bool opens_stored_files = LIBPROF_HAVE_ZSTD && LIBPROF_HAVE_LIBARCHIVE;

/// The files of all releases whose names end so.
std::vector<fs::path> kept_files(std::string_view ending) {
  std::vector<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator{source_path("test/compatibility")})
    if (entry.path().parent_path().filename() != "compatibility" &&
        entry.path().string().ends_with(ending))
      files.push_back(entry.path());
  EXPECT_THAT(files, testing::Not(IsEmpty())) << ending;
  return files;
}

std::set<std::string> described(const std::string& what) {
  const Outcome outcome = run({source_path("test/compatibility/describe"), build_path(""), what});
  EXPECT_EQ(outcome.status, 0) << outcome;
  const Words lines = lines_of(outcome.out);
  return {lines.begin(), lines.end()};
}

Words missing_from(const std::set<std::string>& present, const fs::path& promised) {
  Words lines = lines_of(contents_of(promised));
  std::erase_if(lines, [&](const std::string& line) { return present.contains(line); });
  return lines;
}

TEST(Compatibility, KeepsEveryNameAndFlag) {
  for (const std::string what : {"names", "flags"}) {
    const std::set<std::string> present = described(what);
    for (const fs::path& file : kept_files(what + ".txt"))
      EXPECT_THAT(missing_from(present, file), IsEmpty()) << file;
  }
}

TEST(Compatibility, KeepsTheBinaryInterfaceOfItsSoname) {
  const std::set<std::string> present = described("abi");
  for (const fs::path& file : kept_files("abi.txt")) {
    const Words missing = missing_from(present, file);
    const auto is_soname = [](const std::string& line) { return line.starts_with("soname "); };
    if (std::any_of(missing.begin(), missing.end(), is_soname)) continue;
    EXPECT_THAT(missing, IsEmpty()) << file;
  }
}

TEST(Compatibility, RunsEachReleasesPrograms) {
  REQUIRE(opens_stored_files, "built without zstd or libarchive");
  for (const fs::path& expected : kept_files(".out")) {
    std::string release = expected.parent_path().filename();
    std::replace(release.begin(), release.end(), '.', '_');
    const Outcome outcome =
        run({build_path("test/compatibility/" + expected.stem().string() + "-" + release),
             expected.parent_path()});
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(outcome.out, contents_of(expected)) << expected;
  }
}

TEST(Compatibility, OpensEachReleasesRecordingsWhole) {
  REQUIRE(opens_stored_files, "built without zstd or libarchive");
  REQUIRE(!find_program("jq").empty(), "needs jq");
  const ScratchFolder home;
  const RunOptions options{.environment = {"HOME=" + home.path()}};
  for (const fs::path& archive : kept_files(".tar.gz"))
    EXPECT_EQ(run_tool("archive", {"--unpack", archive}, options).status, 0) << archive;
  for (fs::path file : kept_files(".data")) {
    const Outcome script = run_tool("script", {"--json", "--force", "-i", file}, options);
    EXPECT_EQ(script.err, "") << file;
    // As many samples, and each value where it was. New keys may come.
    const std::string changes =
        "($was | length) - ($is | length), "
        "($was | paths(scalars) as $p | select(getpath($p) != ($is | getpath($p))) | $p)";
    const Outcome same = run({"jq", "-n", "--slurpfile", "was", file.replace_extension("json"),
                              "--slurpfile", "is", home.write("now.json", script.out), changes});
    EXPECT_EQ(same.out, "0\n") << file << same;
  }
}

}  // namespace
}  // namespace libprof::test
