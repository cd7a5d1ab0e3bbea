#include "libprof/export/document.hpp"

#include <algorithm>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"
#include "libprof/profile/difference.hpp"

namespace libprof::inline v1 {
namespace {

std::string default_title(const ProfileData& data) {
  if (data.runs.size() == 1) {
    const std::span<const std::string> words = data.runs[0].command_line;
    // A live profile has the command line of its own process, and a recording that of its recorder.
    if (data.runs[0].recording.empty() && !words.empty()) return join(words, " ");
    const auto dashes = std::find(words.begin(), words.end(), "--");
    if (words.end() - dashes > 1) return join({dashes + 1, words.end()}, " ");
  }
  std::vector<uint64_t> samples(data.strings.size());
  for (const auto& [key, weight] : data.cells)
    samples[data.contexts[key.context].comm] += weight.samples;
  const std::string& busiest =
      data.strings[std::max_element(samples.begin(), samples.end()) - samples.begin()];
  if (data.runs.size() > 1) return str_format("{} ({} runs)", busiest, data.runs.size());
  return busiest.empty() ? "Profile" : busiest;
}

std::string sampled_event_names(const ProfileData& data) {
  std::vector<std::string> names;
  for (const ProfileEvent& event : data.events)
    if (event.total.samples) names.push_back(printable(event.name));
  return names.empty() ? "nothing" : join(names, ", ");
}

}  // namespace

Document::Document(const ProfileData& profile, const ProfileData* baseline_profile,
                   const SaveOptions& save_options)
    : data(profile),
      baseline(baseline_profile),
      options(save_options),
      title(options.title.empty() ? default_title(data) : options.title) {
  if (options.event.value_or(0) >= data.events.size())
    fail(std::errc::invalid_argument, "there is no event {} in a profile of {}; count from 0",
         options.event.value_or(0), data.events.size());
  for (auto index = static_cast<uint32_t>(data.events.size()); index--;)
    if (data.events[index].total.samples && (!baseline || baseline_event(index))) event = index;
  event = static_cast<uint32_t>(options.event.value_or(event));
  if (baseline && !baseline_event(event))
    fail(std::errc::invalid_argument,
         "the baseline has samples of {}, and none of {}; record both with the same event",
         sampled_event_names(*baseline), printable(data.events[event].name));
}

std::optional<uint32_t> Document::baseline_event(uint32_t index) const {
  return matching_event(data.events[index], baseline->events);
}

uint64_t Document::elapsed(const ProfileData::Context& context) const {
  return data.time_step
             ? std::clamp(context.time, data.span.first, data.span.last) - data.span.first
             : 0;
}

Warnings Document::warnings() const {
  Warnings all;
  const auto add = [&](const std::string& prefix, const Warnings& some) {
    for (const Warning& warning : some)
      all.add(warning.kind,
              prefix + (options.reword ? options.reword(warning) : std::string{warning}));
  };
  add("", options.warnings);
  for (const ProfileData* profile : {&data, baseline}) {
    if (!profile) continue;
    const std::string prefix = profile == &data ? "" : "baseline: ";
    for (const ProfileData::Run& run : profile->runs) add(prefix, run.warnings);
    add(prefix, profile->warnings);
  }
  return all;
}

}  // namespace libprof::inline v1
