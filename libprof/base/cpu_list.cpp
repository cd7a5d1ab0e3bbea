#include <algorithm>
#include <iterator>

#include <libprof/cpu_list.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {

CpuList::CpuList(std::vector<int> cpus) : cpus_(std::move(cpus)) {
  std::sort(cpus_.begin(), cpus_.end());
  cpus_.erase(std::unique(cpus_.begin(), cpus_.end()), cpus_.end());
}

CpuList CpuList::parse(std::string_view text) {
  std::vector<std::pair<int, int>> ranges;
  for (const std::string_view range : split(text, ',')) {
    const size_t dash = range.find('-');
    const auto first = parse_integer<uint16_t>(trim(range.substr(0, dash)));
    const auto last =
        dash == range.npos ? first : parse_integer<uint16_t>(trim(range.substr(dash + 1)));
    if (!first || !last || *last < *first)
      fail(
          std::errc::invalid_argument,
          "'{}' is not a CPU from 0 to 65535 or a rising range of them; write a list such as 0-3,8",
          printable(range));
    ranges.emplace_back(*first, *last);
  }
  std::sort(ranges.begin(), ranges.end());
  CpuList list;
  for (const auto& [first, last] : ranges)
    for (int cpu = list.empty() ? first : std::max(first, list.cpus_.back() + 1); cpu <= last;
         cpu++)
      list.cpus_.push_back(cpu);
  return list;
}

CpuList CpuList::online(const std::string& sysfs) {
  const std::string path = sysfs + "/devices/system/cpu/online";
  const auto text = read_value(path);
  if (!text) fail_errno(errno, "cannot read the online CPUs from {}", path);
  return parse(*text);
}

bool CpuList::contains(int cpu) const noexcept { return std::binary_search(begin(), end(), cpu); }

CpuList CpuList::intersection(const CpuList& other) const {
  CpuList both;
  std::set_intersection(begin(), end(), other.begin(), other.end(), std::back_inserter(both.cpus_));
  return both;
}

std::string CpuList::to_string() const {
  std::string text;
  for (size_t first = 0, last = 0; first < size(); first = ++last) {
    while (last + 1 < size() && cpus_[last + 1] == cpus_[last] + 1) last++;
    str_append(text, "{}{}", first ? "," : "", cpus_[first]);
    if (last != first) str_append(text, "-{}", cpus_[last]);
  }
  return text;
}

}  // namespace libprof::inline v1
