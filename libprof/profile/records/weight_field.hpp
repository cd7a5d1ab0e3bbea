#pragma once

#include <libprof/profile.hpp>
#include <libprof/replay.hpp>

namespace libprof::inline v1 {

/// Reads the field that ProfileOptions::weight or `weighted` puts in place of the period.
class WeightField {
 public:
  /// Throws if no event has the field, or if it is no number.
  WeightField(std::span<const RecordedEvent> events, const ProfileOptions& options);

  /// Gives `event` the field's name and unit, if that recorded event has the field.
  void describe(size_t recorded, ProfileEvent& event) const;
  uint64_t period_of(const ResolvedSample& sample);
  void add_warnings(Warnings& warnings) const;

 private:
  struct Source {
    uint64_t (*of_sample)(const Sample&) = nullptr;
    std::optional<PayloadField> of_payload{};
  };

  std::string name_;
  std::string unit_;
  std::vector<Source> sources_;  // by recorded event
  uint64_t samples_ = 0;
  uint64_t unusable_ = 0;
};

}  // namespace libprof::inline v1
