#pragma once

#include <libprof/warning.hpp>

#include "libprof/export/output.hpp"
#include "libprof/profile/profile_data.hpp"

namespace libprof::inline v1 {

/// What is to be saved.
struct Document {
  /// Throws as Profile::save and save_difference do about events.
  Document(const ProfileData& profile, const ProfileData* baseline_profile,
           const SaveOptions& save_options);

  /// The baseline's event that is compared with one of the profile's.
  std::optional<uint32_t> baseline_event(uint32_t index) const;
  /// In nanoseconds, from the first sample to the last. 0 if it is not known.
  uint64_t duration() const { return data.time_step ? data.span.last - data.span.first : 0; }
  /// How long after the first sample the slice of time of a context starts.
  uint64_t elapsed(const ProfileData::Context& context) const;
  /// The caller's, the recordings' and the profiles'.
  Warnings warnings() const;

  const ProfileData& data;
  /// Null unless a difference is saved.
  const ProfileData* baseline;
  const SaveOptions& options;
  uint32_t event = 0;
  std::string title;
};

void write_firefox(ExportFile& out, const Document& document);
void write_folded(ExportFile& out, const Document& document);
void write_page(ExportFile& out, const Document& document);
void write_pprof(ExportFile& out, const Document& document);
void write_svg(ExportFile& out, const Document& document);

}  // namespace libprof::inline v1
