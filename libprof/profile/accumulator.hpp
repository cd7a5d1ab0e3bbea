#pragma once

#include "libprof/profile/interning.hpp"
#include "libprof/replay/frames.hpp"

namespace libprof::inline v1 {

/// Sums samples into a ProfileData, in two steps. First they are summed by their frames, which
/// takes no names, so reading goes on while symbols load. Now and then those sums are folded into
/// the profile's, by function, of which there are far fewer.
class Accumulator {
 public:
  Accumulator(ProfileData& data, bool inlined_calls);

  uint32_t context_index(const ProfileData::Context& context) {
    if (context != last_context_ || data_.contexts.empty()) [[unlikely]]
      last_context_index_ = intern(last_context_ = context, data_.contexts, context_indexes_);
    return last_context_index_;
  }
  /// For a string that lasts as long as the replay.
  uint32_t string_index(std::string_view text) { return strings_.index_of(text); }

  void add(uint32_t context, const Frame& sampled, std::span<const ResolvedAddress> stack,
           const Frame* target, uint64_t period);
  void fold();

  /// What becomes of a cell when the sums are made smaller.
  enum class Fate { whole, without_thread, without_callers, dropped };
  /// About how much memory the folded sums take, apart from their sites and strings.
  size_t byte_count() const;
  /// Merges the lightest cells until that is about `bytes`, and tells the worst that befell any.
  Fate shrink(size_t bytes);
  /// Leaves this share of each sum.
  void decay(double share);

 private:
  /// The sites of one frame.
  struct Expansion {
    uint32_t sampled = 0;
    /// A run of `expanded_`: its real function, and the calls inlined in it.
    uint32_t first = 0;
    uint32_t count = 0;
  };

  struct Stackless {
    const Frame* frame;
    uint32_t context;
    uint64_t period;
  };
  struct FrameSum {
    uint32_t context = 0;
    Weight weight;
  };

  void sum_stackless();
  void stage(uint32_t frame_id, FrameSum& sum);
  /// Sums the cells anew, without the stacks and contexts that none is left to use.
  void rebuild(const std::function<Fate(ProfileData::Cell&)>& decide);
  uint32_t note(const Frame& frame);
  uint32_t stage(std::span<const ResolvedAddress> stack);
  const Expansion& expand(uint32_t frame_id);
  ProfileData::Site site_of(const InternedFrame& frame, const SourceFrame* source);
  uint32_t build_id_of(const Module& module);

  ProfileData& data_;
  bool inlined_calls_;
  ProfileData::Context last_context_;
  uint32_t last_context_index_ = 0;
  FlatMap<ProfileData::Context, uint32_t, ProfileHash> context_indexes_;

  std::vector<const InternedFrame*> frames_;  // by id
  /// Samples without a stack are summed in batches, in which the cache misses overlap, and by frame
  /// id for as long as a frame's context stays the same.
  std::vector<Stackless> stackless_;
  std::vector<FrameSum> frame_sums_;
  std::vector<StackNode> staged_nodes_{1};
  std::vector<ProfileData::Cell> staged_cells_;
  StackInterner staged_stacks_{staged_nodes_};
  CellInterner staged_sums_{staged_cells_};
  /// The last stack, the outermost first. The next one mostly starts the same.
  std::vector<std::pair<const Frame*, uint32_t>> last_path_;

  std::vector<Expansion> expansions_;  // by frame id
  std::vector<uint32_t> expanded_;
  FlatMap<ProfileData::Site, uint32_t, ProfileHash> site_indexes_;
  std::unordered_map<const Binary*, std::string> build_ids_;
  StringInterner strings_{data_.strings};
  StackInterner stacks_{data_.stacks};
  CellInterner sums_{data_.cells};
};

}  // namespace libprof::inline v1
