#include "libprof/replay/shortfalls.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v0 {
namespace {

constexpr size_t most_binaries_listed = 8;

struct UnnamedFrames {
  const InternedFrame* first = nullptr;
  uint64_t samples = 0;
  uint64_t addresses = 0;
};

std::string share(uint64_t part, uint64_t whole, std::string_view what) {
  return str_format("{} of {} {} ({:.1f}%)", part, whole, what,
                    100.0 * static_cast<double>(part) / static_cast<double>(whole));
}

}  // namespace

std::vector<std::string> StackEndCounts::warnings() const {
  static constexpr std::pair<StackEnd, std::string_view> causes[] = {
      {StackEnd::dump_size,
       "are cut, as too little of them was copied; record with --call-graph unwind,65528, which "
       "copies the most, or with --call-graph fp"},
      {StackEnd::depth_limit,
       "are cut at the limit on frames; record with --call-graph unwind, or raise the sysctl "
       "kernel.perf_event_max_stack"},
      {StackEnd::alternate_stack,
       "end in a signal handler, as only its own stack was copied; --call-graph fp crosses it"},
      {StackEnd::no_information,
       "end in code that has neither unwind rules nor a frame pointer; supply its binary, or build "
       "it with -fasynchronous-unwind-tables"},
      {StackEnd::bad_data,
       "end early, as the stack was unreadable (as during exec and exit) or its unwind rules led "
       "nowhere"}};
  const uint64_t total = std::accumulate(counts_.begin(), counts_.end(), uint64_t{0});
  std::vector<std::string> lines;
  for (const auto& [end, cause] : causes)
    if (const uint64_t count = counts_[static_cast<size_t>(end)])
      lines.push_back(str_format("{} {}", share(count, total, "stacks"), cause));
  return lines;
}

std::vector<std::string> unnamed_warnings(const std::deque<InternedFrame>& frames,
                                          const std::vector<uint64_t>& samples) {
  std::map<std::string_view, UnnamedFrames> by_binary;
  for (const InternedFrame& frame : frames) {
    if (frame.function()) continue;
    UnnamedFrames& unnamed = by_binary[frame.binary()];
    if (!unnamed.first) unnamed.first = &frame;
    unnamed.samples += frame.id() < samples.size() ? samples[frame.id()] : 0;
    unnamed.addresses++;
  }
  std::vector<UnnamedFrames> ranked;
  for (const auto& [name, unnamed] : by_binary)
    if (unnamed.samples || unnamed.first->problem().reason != Unnamed::no_symbol)
      ranked.push_back(unnamed);
  std::stable_sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) {
    return std::tie(a.samples, a.addresses) > std::tie(b.samples, b.addresses);
  });

  const uint64_t total = std::accumulate(samples.begin(), samples.end(), uint64_t{0});
  std::vector<std::string> lines;
  for (const auto& [frame, count, addresses] : ranked) {
    if (lines.size() == most_binaries_listed) {
      lines.push_back(str_format("names are also missing in {} other binaries",
                                 ranked.size() - most_binaries_listed));
      break;
    }
    lines.push_back(
        str_format("no name for {} in {}: {}",
                   count ? share(count, total, "samples")
                         : str_format("{} {}", addresses, addresses == 1 ? "address" : "addresses"),
                   frame->binary().empty() ? "[unknown]" : printable(frame->binary()),
                   printable(frame->problem().message)));
  }
  return lines;
}

}  // namespace libprof::inline v0
