#pragma once

// What samples say of the data that they touched, for the keys of data types and of memory.

#include "libprof/profile/interning.hpp"
#include "libprof/profile/keys.hpp"
#include "libprof/profile/landing.hpp"

namespace libprof::inline v1 {

/// Fills ProfileData::details.
class DetailTable {
 public:
  /// Throws if the samples lack what the profile is to keep.
  DetailTable(ProfileData& data, std::span<const RecordedEvent> events,
              const SymbolOptions& symbols);

  /// For Context::detail.
  uint32_t index_of(const ResolvedSample& sample, Replay& replay);
  /// Finds the names and types of those so far, and adds what is missing to the warnings.
  void describe();

 private:
  /// What is not kept is as here.
  struct Facts {
    const InternedFrame* code = nullptr;
    const InternedFrame* data = nullptr;
    /// From the instruction to the data.
    uint64_t distance = 0;
    Landing landing = Landing::on;
    ProfileData::Detail::Numbers numbers;

    bool operator==(const Facts&) const = default;
  };
  struct FactsHash {
    uint64_t operator()(const Facts& facts) const;
  };

  void describe_types();
  void outline_types(std::span<const Access> accesses);
  void describe_data(const Facts& facts, ProfileData::Detail& detail);
  uint32_t string_index(std::string text);

  ProfileData& data_;
  std::vector<Attr> events_;
  AccessAnalyser analyser_;
  FlatMap<Facts, uint32_t, FactsHash> indexes_;
  std::vector<Facts> facts_;
  std::vector<uint64_t> samples_;
  std::unordered_map<std::string, uint32_t> strings_;
};

}  // namespace libprof::inline v1
