#pragma once

// The keys that samples are told apart by.

#include "libprof/profile/profile_data.hpp"

namespace libprof::inline v1 {

/// What a profile has only on request.
enum Kept : unsigned {
  kept_lines = 1,
  kept_cpus = 2,
  kept_times = 4,
  kept_branches = 8,
  kept_details = 16,
  // ProfileData::details has these.
  kept_types = 32,
  kept_instructions = 64,
  kept_sources = 128,
  kept_latencies = 256,
  kept_addresses = 512,
  kept_data = kept_types | kept_instructions | kept_sources | kept_latencies | kept_addresses,
  /// Periods are the samples' weights.
  kept_weights = 1024,
};

/// One value of a key.
struct KeyValue {
  /// Orders the rows that weigh the same, before `text` does.
  int64_t rank = 0;
  std::string text;
  bool in_kernel = false;
  /// Keeps values apart that read the same, such as two static functions.
  std::pair<uint64_t, uint64_t> identity;
};

struct KeyDefinition {
  enum class Subject { context, site, target };

  std::string_view name;
  /// The column's heading in a report.
  std::string_view heading;
  Subject subject;
  unsigned needs;
  /// `index` is that of a context or of a site. Null for one of the PayloadKeys.
  KeyValue (*value_of)(const ProfileData& data, uint32_t index);

  bool is_symbol() const { return value_of && name.starts_with("sym"); }
  KeyValue value(const ProfileData& data, uint32_t index) const;
};

/// The keys that read ProfileData::details.
std::span<const KeyDefinition> detail_keys();

/// Whatever its letter case, and by perf's other spellings. Null if there is no such key.
const KeyDefinition* find_fixed_key(std::string_view name);
std::vector<std::string> key_names();
/// The same, or one of the profile's payload keys. Throws if there is none.
const KeyDefinition& find_key(const ProfileData& data, std::string_view name);

/// A value as a table's column shows it. Within it, the columns' separator becomes '.'.
std::string key_cell(const ProfileTable::Key& value, const KeyDefinition& key,
                     const std::optional<std::string>& separator);

/// "parse" for "parse.isra.0" and a compiler's other copies and parts of it, whose names change
/// from one build to the next.
std::string_view without_clone_suffix(std::string_view function);

/// A site's function or, if it has no name, its address.
std::string site_label(const ProfileData& data, const ProfileData::Site& site);

}  // namespace libprof::inline v1
