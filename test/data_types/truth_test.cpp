// Types that are inferred from instructions, against the data addresses that the kernel gives.

#include <gmock/gmock.h>

#include <iostream>

#include <libprof/recording.hpp>

#include "libprof/base/format.hpp"
#include "libprof/config.hpp"
#include "libprof/profile/records/sample_skid.hpp"
#include "test/support/recorded.hpp"

namespace libprof::test {
namespace {

struct KnownPool {
  uint64_t start = 0;
  uint64_t size = 0;
  const Shape* element = nullptr;
};

std::vector<KnownPool> read_pools(const std::string& listing, const Types& types, Shapes& shapes) {
  const std::vector<Type> all = types.all();
  std::vector<KnownPool> pools;
  for (const std::string& line : lines_of(listing)) {
    const Words words = words_of(line);
    KnownPool& pool =
        pools.emplace_back(KnownPool{std::stoull(words[0], nullptr, 16), std::stoull(words[1])});
    for (const Type& type : all)
      if (type.identifier().starts_with(line.substr(line.find("Pool<"))))
        pool.element = shapes.of(type.field("next").type().target());
  }
  return pools;
}

/// Whether the inferred object is where the true one has an object of that type, or a derived one.
bool agrees(const Access& access, const Shape& truth, uint64_t offset) {
  const Shape& inferred = *access.shape;
  const auto same = [](const Shape& a, const Shape& b) {
    return a.has_parts() ? a.named().name == b.named().name && a.size() == b.size()
                         : b.is_scalar() && a.size() == b.size();
  };
  // An access may fault at any of its bytes, and an indexed one in any element.
  const auto reaches = [&](uint64_t at) {
    if (at - access.offset < access.size) return true;
    if (!inferred.has_parts() || !access.is_indexed) return false;
    const auto stem = [](const std::string& path) { return path.substr(0, path.find('[')); };
    return stem(Access{&inferred, at, 1}.path()) == stem(access.path());
  };
  const bool found =
      find_enclosing(truth, static_cast<int64_t>(offset), [&](const Shape& each, uint64_t at) {
        return each.kind() != Shape::Kind::array && same(each, inferred) && reaches(at);
      });
  // DWARF does not place a node's value or a virtual base. Both are at the end.
  const uint64_t value = truth.size() - inferred.size();
  const std::string_view name = truth.named().name;
  const bool is_last =
      (name == "Left" && inferred.named().name == "Counted") ||
      (name.find("_node<") != name.npos && name.find(inferred.named().name) != name.npos);
  const bool is_part_of_value = inferred.is_scalar() && offset % inferred.size() == 0 &&
                                Access{&truth, offset, 1}.path().starts_with("_M_storage");
  return found || is_part_of_value || (is_last && reaches(offset - value));
}

class KnownPlaces : public testing::TestWithParam<const char*> {};

TEST_P(KnownPlaces, PageFaultsNameTheFieldAtTheirAddress) {
  const std::string command = GetParam();
  REQUIRE(may_sample() && LIBPROF_HAVE_ZYDIS, "needs perf events and Zydis");
  REQUIRE(!find_program(words_of(command)[0]).empty(), "needs " + words_of(command)[0]);
  REQUIRE(command.ends_with("-O2 -g") || std::getenv("LIBPROF_THOROUGH"), "needs LIBPROF_THOROUGH");
  const std::string program = workload("known_places.cpp", command);
  const ScratchFolder folder;
  const Outcome recorded = run_tool(
      "record", {"-N", "-e", "page-faults:u", "-c1", "-d", "-o", folder / "data", program, "40"});
  ASSERT_EQ(recorded.status, 0) << recorded;
  const Types types = Types::of(program);
  Shapes shapes;
  const std::vector<KnownPool> pools = read_pools(recorded.out, types, shapes);

  Recording recording{folder / "data"};
  Replay replay{recording};
  std::vector<Hit> hits;
  std::vector<std::pair<const Shape*, uint64_t>> truths;
  for (const Record& record : recording)
    replay.apply(record, [&](const ResolvedSample& sample) {
      for (const KnownPool& pool : pools) {
        const uint64_t into = *sample.fields->address() - pool.start;
        if (into >= pool.size || !pool.element || sample.ip.frame->binary() != program) continue;
        hits.push_back(
            hit_at(InternedFrame::of(*sample.ip.frame), skid_of(sample, **record.attr()), 1));
        truths.emplace_back(pool.element, into % pool.element->size());
      }
    });
  ASSERT_GT(hits.size(), 500U);

  AccessAnalyser analyser{{}};
  const std::vector<Access> accesses = analyser.attribute(hits);
  size_t right = 0;
  size_t typed = 0;
  std::map<std::string, size_t> misses;
  for (size_t index = 0; index < hits.size(); index++) {
    const auto [truth, offset] = truths[index];
    const Access& access = accesses[index];
    typed += access.shape != nullptr;
    if (access.shape && agrees(access, *truth, offset))
      right++;
    else
      misses[str_format("{:x}: {:.70} in {:.70}", hits[index].position,
                        access.shape ? access.text() : std::string{untyped_name(access.reason)},
                        declare(truth->named()))]++;
  }
  std::string listing = str_format("{} samples, {} typed, {} right\n", hits.size(), typed, right);
  std::cout << listing;
  for (const auto& [text, samples] : misses) str_append(listing, "{:6} at {}\n", samples, text);
  if (std::getenv("LIBPROF_THOROUGH")) std::cout << listing.substr(listing.find('\n') + 1);
  EXPECT_GE(right * 100, typed * 99) << listing;
  EXPECT_GE(typed * 100, hits.size() * 85) << listing;
}

INSTANTIATE_TEST_SUITE_P(Compilers, KnownPlaces,
                         testing::Values("g++ -std=c++17 -O2 -g", "clang++ -std=c++17 -O2 -g",
                                         "g++ -std=c++17 -O3 -g -mavx2 -fno-pie -no-pie",
                                         "clang++ -std=c++17 -O3 -g -mavx2 -fstandalone-debug",
                                         "g++ -std=c++17 -Os -g -flto", "g++ -std=c++17 -O0 -g"));

}  // namespace
}  // namespace libprof::test
