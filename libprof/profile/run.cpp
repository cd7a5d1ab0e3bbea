#include "libprof/profile/run.hpp"

#include <libprof/recording.hpp>

#include "libprof/base/text.hpp"
#include "libprof/profile/keys.hpp"

namespace libprof::inline v1 {
namespace {

ProfileData::Run run_on(const HeaderFeatures& features) {
  return {.command_line = features.command_line,
          .host = features.host_name,
          .kernel = std::string{trim(features.kernel_release + " " + features.architecture)},
          .processor = features.cpu_description};
}

ProfileData::Run recorded_run(const Recording& recording, const TimeRange& span) {
  ProfileData::Run run = run_on(recording.features());
  run.recording = recording.name();
  if (const auto& clock = recording.features().clock_reference)
    run.time_of_day = clock->time_of_day + (span.last ? span.first - clock->time : 0);
  for (const RecordingWarning& warning : recording.warnings()) run.warnings.add(warning);
  return run;
}

}  // namespace

RunTracker::RunTracker(std::span<const RecordedEvent> /*events*/, bool detailed) {
  if (detailed) live_ = run_on(HeaderFeatures::of_this_machine());
  restart();
}

void RunTracker::restart() {
  span_ = {UINT64_MAX, 0};
  live_.time_of_day =
      std::chrono::nanoseconds{std::chrono::system_clock::now().time_since_epoch()}.count();
}

void RunTracker::describe(ProfileData& data, uint64_t quantum) const {
  data.runs = {recording_ ? recorded_run(*recording_, span_) : live_};
  data.span = span_;
  if (span_.last)
    data.time_step = data.kept & kept_times ? quantum : width_at(span_.last - span_.first);
}

}  // namespace libprof::inline v1
