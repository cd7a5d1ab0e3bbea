#include "libprof/profile/accumulator.hpp"

#include "libprof/profile/keys.hpp"

namespace libprof::inline v1 {
namespace {

// A few megabytes: enough to read on while symbols load, and little enough to stay in the cache.
constexpr size_t most_staged = 120'000;
constexpr size_t stackless_batch = 256;

}  // namespace

Accumulator::Accumulator(ProfileData& data, bool inlined_calls)
    : data_(data), inlined_calls_(inlined_calls) {}

uint32_t Accumulator::note(const Frame& frame) {
  const InternedFrame& interned = InternedFrame::of(frame);
  if (interned.id() >= frames_.size()) [[unlikely]]
    frames_.resize(interned.id() * 2 + 1);
  frames_[interned.id()] = &interned;
  return interned.id();
}

uint32_t Accumulator::stage(std::span<const ResolvedAddress> stack) {
  auto next = stack.rbegin();
  size_t shared = 0;
  for (const size_t most = std::min(stack.size(), last_path_.size());
       shared < most && last_path_[shared].first == next->frame; ++next)
    shared++;
  last_path_.resize(shared);
  uint32_t node = shared ? last_path_.back().second : 0;
  for (; next != stack.rend(); ++next) {
    node = staged_stacks_.push(node, note(*next->frame));
    last_path_.emplace_back(next->frame, node);
  }
  return node;
}

void Accumulator::stage(uint32_t frame_id, FrameSum& sum) {
  if (sum.weight.samples)
    staged_sums_[{sum.context, frame_id, 0, frame_id}] += std::exchange(sum.weight, {});
}

void Accumulator::sum_stackless() {
  for (const Stackless& sample : stackless_) {
    const uint32_t id = note(*sample.frame);
    if (id >= frame_sums_.size()) frame_sums_.resize(frames_.size());
    FrameSum& sum = frame_sums_[id];
    if (sum.context != sample.context) stage(id, sum);
    sum.context = sample.context;
    sum.weight += {1, sample.period};
  }
  stackless_.clear();
}

void Accumulator::add(uint32_t context, const Frame& sampled,
                      std::span<const ResolvedAddress> stack, const Frame* target,
                      uint64_t period) {
  if (stack.empty() && !target) {
    stackless_.push_back({&sampled, context, period});
    if (stackless_.size() < stackless_batch) return;
    sum_stackless();
  } else {
    const uint32_t frame = note(sampled);
    staged_sums_[{context, frame, stage(stack), target ? note(*target) : frame}] += {1, period};
  }
  if (staged_nodes_.size() > most_staged || staged_cells_.size() > most_staged) fold();
}

ProfileData::Site Accumulator::site_of(const InternedFrame& frame, const SourceFrame* source) {
  const Symbol* function = frame.function();
  ProfileData::Site site{.binary = strings_.index_of(frame.binary()),
                         .function = function ? strings_.index_of(function->name) : 0,
                         .position = function ? function->start : frame.position(),
                         .in_kernel = frame.in_kernel()};
  if (!(data_.kept & kept_lines)) return site;
  if (source && !source->file.empty()) {
    site.file = strings_.index_of(source->file);
    site.line = source->line;
  } else {
    site.offset = static_cast<uint32_t>(frame.position() - site.position);
  }
  if (data_.kept & kept_details) {
    site.offset = static_cast<uint32_t>(frame.position() - site.position);
    site.build_id = build_id_of(frame.module());
    site.in_file = !frame.module().uses_addresses();
    if (const ElfFile* file = site.in_file ? frame.module().binary->elf() : nullptr)
      for (const ElfSegment& segment : file->segments())
        if (frame.position() - segment.offset < segment.file_size)
          site.segment_page = static_cast<uint32_t>(segment.offset / 4096);
  }
  return site;
}

uint32_t Accumulator::build_id_of(const Module& module) {
  if (!module.binary) return 0;
  const auto [entry, added] = build_ids_.try_emplace(module.binary);
  if (added) entry->second = to_hex(module.binary->build_id());
  return strings_.index_of(entry->second);
}

const Accumulator::Expansion& Accumulator::expand(uint32_t frame_id) {
  Expansion& expansion = expansions_[frame_id];
  if (expansion.count) return expansion;
  const InternedFrame& frame = *frames_[frame_id];
  const auto index_of = [&](const ProfileData::Site& site) {
    return intern(site, data_.sites, site_indexes_);
  };
  std::span<const SourceFrame> chain;
  if (inlined_calls_ || (data_.kept & kept_lines)) chain = frame.source();

  expansion.sampled = index_of(site_of(frame, chain.empty() ? nullptr : &chain.front()));
  expansion.first = static_cast<uint32_t>(expanded_.size());
  if (!inlined_calls_ || chain.size() < 2) {
    expanded_.push_back(expansion.sampled);
  } else {
    expanded_.push_back(index_of(site_of(frame, &chain.back())));
    for (auto call = chain.rbegin() + 1; call != chain.rend(); ++call) {
      if (call->function.empty()) continue;
      ProfileData::Site site = site_of(frame, &*call);
      site.function = strings_.index_of(call->function);
      site.position = 0;  // all copies of an inlined function are one
      if (site.file) site.offset = 0;
      site.inlined = true;
      expanded_.push_back(index_of(site));
    }
  }
  expansion.count = static_cast<uint32_t>(expanded_.size()) - expansion.first;
  return expansion;
}

void Accumulator::fold() {
  sum_stackless();
  for (uint32_t id = 0; id < frame_sums_.size(); id++) stage(id, frame_sums_[id]);
  expansions_.resize(frames_.size());
  std::vector<uint32_t> folded(staged_nodes_.size());
  for (size_t index = 1; index < staged_nodes_.size(); index++) {
    const Expansion& expansion = expand(staged_nodes_[index].frame);
    uint32_t node = folded[staged_nodes_[index].parent];
    for (const uint32_t site : std::span{expanded_}.subspan(expansion.first, expansion.count))
      node = stacks_.push(node, site);
    folded[index] = node;
  }
  for (const auto& [key, weight] : staged_cells_) {
    sums_[{key.context, expand(key.site).sampled, folded[key.stack], expand(key.target).sampled}] +=
        weight;
    data_.events[data_.contexts[key.context].event].total += weight;
  }
  staged_stacks_.clear();
  staged_sums_.clear();
  last_path_.clear();
}

}  // namespace libprof::inline v1
