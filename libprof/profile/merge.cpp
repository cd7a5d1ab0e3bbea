#include <algorithm>

#include "libprof/base/fail.hpp"
#include "libprof/profile/filter.hpp"
#include "libprof/profile/interning.hpp"

namespace libprof::inline v1 {
namespace {

class Merger {
 public:
  explicit Merger(ProfileData& sum) : sum_(sum) { sum_.kept = ~0U; }

  /// `part` must outlive the merger.
  void add(const ProfileData& part) {
    const std::vector<uint32_t> contexts = add_contexts(part);
    add_details(part);
    const std::vector<uint32_t> sites = add_sites(part);
    std::vector<uint32_t> stacks(part.stacks.size());
    for (size_t node = 1; node < stacks.size(); node++)
      stacks[node] = stacks_.push(stacks[part.stacks[node].parent], sites[part.stacks[node].frame]);
    for (const ProfileData::Cell* cell : shown_cells(part)) {
      const uint32_t context = contexts[cell->key.context];
      cells_[{context, sites[cell->key.site], stacks[cell->key.stack], sites[cell->key.target]}] +=
          cell->weight;
      sum_.events[sum_.contexts[context].event].total += cell->weight;
    }

    sum_.kept &= part.kept;
    sum_.lost += part.lost;
    sum_.runs.insert(sum_.runs.end(), part.runs.begin(), part.runs.end());
    sum_.warnings.add_all(part.warnings);
    sum_.type_warnings.add_all(part.type_warnings);
  }

 private:
  /// A profile's own events stay apart, even if they have one name.
  std::vector<uint32_t> add_events(const ProfileData& part) {
    std::vector<uint32_t> indexes;
    for (const ProfileEvent& event : part.events) {
      uint32_t index = 0;
      while (index < sum_.events.size() &&
             (sum_.events[index].name != event.name ||
              std::find(indexes.begin(), indexes.end(), index) != indexes.end()))
        index++;
      if (index == sum_.events.size())
        sum_.events.push_back({.name = event.name, .is_time = event.is_time});
      sum_.events[index].has_stacks |= event.has_stacks;
      sum_.skidding_events.resize(sum_.events.size());
      if (indexes.size() < part.skidding_events.size() && part.skidding_events[indexes.size()])
        sum_.skidding_events[index] = true;
      indexes.push_back(index);
    }
    return indexes;
  }

  /// What moves a profile's times to just after those so far. It wraps around to move them back.
  uint64_t append_span(const ProfileData& part) {
    if (!part.time_step) return 0;
    const uint64_t shift = sum_.time_step ? sum_.span.last + 1 - part.span.first : 0;
    sum_.span = {std::min(sum_.span.first, part.span.first + shift), part.span.last + shift};
    sum_.time_step = std::max(sum_.time_step, part.time_step);
    return shift;
  }

  /// Types with the same members are one. Of their outlines, the one that opens more is kept.
  uint32_t add_outline(const Outline& outline) {
    if (outline.empty()) return 0;
    std::string members = outline[0].text;
    for (const OutlineRow& row : outline)
      if (row.depth == 1) str_append(members, " {} {} {}", row.name, row.offset, row.size);
    const auto [entry, added] = outlines_.try_emplace(members, sum_.outlines.size());
    if (added) sum_.outlines.emplace_back();
    if (outline.size() > sum_.outlines[entry->second].size())
      sum_.outlines[entry->second] = outline;
    return entry->second;
  }

  void add_details(const ProfileData& part) {
    std::vector<uint32_t> outlines;
    for (const Outline& outline : part.outlines) outlines.push_back(add_outline(outline));
    for (ProfileData::Detail detail : part.details) {
      detail.outline = outlines[detail.outline];
      for (uint32_t* text : {&detail.type, &detail.field, &detail.type_line, &detail.instruction,
                             &detail.data_binary, &detail.variable})
        *text = strings_.index_of(part.strings[*text]);
      sum_.details.push_back(detail);
    }
  }

  std::vector<uint32_t> add_contexts(const ProfileData& part) {
    const std::vector<uint32_t> events = add_events(part);
    const uint64_t shift = append_span(part);
    std::vector<uint32_t> indexes;
    for (ProfileData::Context context : part.contexts) {
      context.event = events[context.event];
      context.comm = strings_.index_of(part.strings[context.comm]);
      context.label = strings_.index_of(part.strings[context.label]);
      context.payload = 0;
      context.detail = part.details.empty() ? 0 : context.detail + sum_.details.size();
      if (context.time) context.time += shift;
      indexes.push_back(intern(context, sum_.contexts, contexts_));
    }
    return indexes;
  }

  std::vector<uint32_t> add_sites(const ProfileData& part) {
    std::vector<uint32_t> indexes;
    for (ProfileData::Site site : part.sites) {
      for (uint32_t* text : {&site.binary, &site.function, &site.file, &site.build_id})
        *text = strings_.index_of(part.strings[*text]);
      indexes.push_back(intern(site, sum_.sites, sites_));
    }
    return indexes;
  }

  ProfileData& sum_;
  StringInterner strings_{sum_.strings};
  StackInterner stacks_{sum_.stacks};
  CellInterner cells_{sum_.cells};
  FlatMap<ProfileData::Context, uint32_t, ProfileHash> contexts_;
  FlatMap<ProfileData::Site, uint32_t, ProfileHash> sites_;
  std::unordered_map<std::string, uint32_t> outlines_;
};

}  // namespace

Profile Profile::merge(std::span<const Profile> profiles) {
  if (profiles.empty())
    fail(std::errc::invalid_argument, "there are no profiles to merge; pass one or more");
  const auto sum = std::make_shared<ProfileData>();
  Merger merger{*sum};
  for (const Profile& profile : profiles) merger.add(*profile.data_);
  return Profile{sum};
}

}  // namespace libprof::inline v1
