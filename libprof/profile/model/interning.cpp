#include "libprof/profile/model/interning.hpp"

#include <algorithm>

namespace libprof::inline v1 {

std::span<const ProfileTag> TagPool::intern(std::span<const ProfileTag> tags) {
  constexpr size_t bytes_per_set = 96;
  if (tags.empty()) return {};
  sorted_.clear();
  for (ProfileTag tag : tags) {
    tag.key = text_.intern(tag.key);
    tag.text = text_.intern(tag.text);
    const auto place =
        std::lower_bound(sorted_.begin(), sorted_.end(), tag,
                         [](const ProfileTag& a, const ProfileTag& b) { return a.key < b.key; });
    if (place != sorted_.end() && place->key == tag.key)
      *place = tag;
    else
      sorted_.insert(place, tag);
  }
  uint64_t hash = 0;
  for (const ProfileTag& tag : sorted_)
    hash = hash_words(hash + TextPool::id_of(tag.key),
                      tag.number ? static_cast<uint64_t>(*tag.number) : TextPool::id_of(tag.text));
  const auto [index, added] =
      index_.insert(hash, [&](uint32_t at) { return sets_[at] == sorted_; });
  if (added) bytes_ += sets_.emplace_back(sorted_).size() * sizeof(ProfileTag) + bytes_per_set;
  return sets_[index];
}

uint32_t ProfileInterner::frame(ProfileFrame frame) {
  for (std::string_view* text : {&frame.function, &frame.binary, &frame.build_id, &frame.file})
    *text = data_.text->intern(*text);
  const auto identity = [](const ProfileFrame& of) {
    return std::tuple{TextPool::id_of(of.function),
                      TextPool::id_of(of.binary),
                      TextPool::id_of(of.build_id),
                      TextPool::id_of(of.file),
                      of.line,
                      of.function_start,
                      of.address,
                      of.segment_offset,
                      of.kind,
                      of.inlined};
  };
  const uint64_t hash = hash_words(
      hash_words(TextPool::id_of(frame.function), frame.address) + TextPool::id_of(frame.binary),
      hash_words(TextPool::id_of(frame.file), frame.line) + TextPool::id_of(frame.build_id));
  const auto [index, added] = frames_.insert(
      hash, [&](uint32_t at) { return identity(data_.frames[at]) == identity(frame); });
  if (added) data_.frames.push_back(frame);
  return index;
}

uint32_t ProfileInterner::context(const SampleContext& context) {
  SampleContext own = context;
  own.comm = data_.text->intern(own.comm);
  own.tags = data_.tags->intern(own.tags);
  const auto identity = [](const SampleContext& of) {
    return std::array{TextPool::id_of(of.comm),
                      uint64_t{reinterpret_cast<uintptr_t>(of.tags.data())},
                      two_halves(of.event, of.cpu),
                      two_halves(of.pid, of.tid),
                      two_halves(of.branch_flags, of.access),
                      of.time};
  };
  const auto words = identity(own);
  const uint64_t hash = hash_words(hash_words(words[0] + words[2], words[3]) + words[4],
                                   hash_words(words[1], words[5]));
  const auto [index, added] =
      contexts_.insert(hash, [&](uint32_t at) { return identity(data_.contexts[at]) == words; });
  if (added) data_.contexts.push_back(own);
  return index;
}

void ProfileInterner::clear() {
  sums_.clear();
  stacks_.clear();
  contexts_.clear();
  data_.contexts.clear();
  data_.tags = std::make_shared<TagPool>();
  for (ProfileEvent& event : data_.events) event.total = {};
}

}  // namespace libprof::inline v1
