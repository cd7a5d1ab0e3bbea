// Runs the fuzz targets on their seeds, and on the inputs that once broke them.

#include <gtest/gtest.h>

#include <libprof/error.hpp>
#include <libprof/record.hpp>

#include "libprof/base/cursor.hpp"
#include "libprof/base/files.hpp"
#include "test/fuzz/targets.hpp"
#include "test/support/fixtures.hpp"

namespace libprof::test {
namespace {

class Fuzzed : public testing::TestWithParam<FuzzTarget> {};

TEST_P(Fuzzed, SeedsParse) {
  const std::vector<std::string> seeds = GetParam().seeds();
  EXPECT_FALSE(seeds.empty());
  for (size_t index = 0; index < seeds.size(); index++)
    EXPECT_EQ(error_of([&] { GetParam().parse(seeds[index]); }), "nothing was thrown") << index;
}

TEST_P(Fuzzed, CutSeedsAndPastFindingsParseOrAreRefused) {
  std::vector<std::string> inputs;
  for (const std::string& seed : GetParam().seeds())
    for (size_t fifth = 0; fifth < 5; fifth++)
      inputs.push_back(seed.substr(0, seed.size() * fifth / 5));
  const std::string folder = source_path("test/fuzz/findings/") + GetParam().name + "/";
  for (const std::string& name : list_folder(folder)) inputs.push_back(contents_of(folder + name));
  for (const std::string& input : inputs) {
    try {
      GetParam().parse(input);
    } catch (const Error& error) {
      EXPECT_STRNE(error.what(), "");
    }
  }
}

// A recording's size chooses its consumer, and real recordings come in any size.
TEST(FuzzedRecordings, SeedsSuitEveryConsumer) {
  const FuzzTarget target = recording_targets().front();
  const Record filler;  // the end of a round, in eight bytes
  for (std::string seed : target.seeds()) {
    for (int consumer = 0; consumer < 7 * 8; consumer++) {
      EXPECT_EQ(error_of([&] { target.parse(seed); }), "nothing was thrown") << seed.size();
      seed.append(text_of(filler.bytes()));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Fuzzed, testing::ValuesIn(fuzz_targets()),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace libprof::test
