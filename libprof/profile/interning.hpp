#pragma once

// Gives equal things one index.

#include <unordered_map>

#include "libprof/base/flat_map.hpp"
#include "libprof/profile/profile_data.hpp"

namespace libprof::inline v1 {

constexpr uint64_t two_halves(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

struct ProfileHash {
  uint64_t operator()(const ProfileData::Site& site) const {
    return hash_words(two_halves(site.binary ^ site.line << 8, site.function),
                      site.position + two_halves(site.offset, site.file));
  }
  uint64_t operator()(const ProfileData::Context& context) const {
    return hash_words(two_halves(context.event ^ context.cpu << 16, context.tid) ^ context.time,
                      two_halves(context.comm, context.branch_flags ^ context.label ^
                                                   context.payload ^ context.detail));
  }
  uint64_t operator()(const ProfileData::CellKey& key) const {
    return hash_words(two_halves(key.context, key.site), two_halves(key.stack, key.target));
  }
};

/// The index of `item` in `items`, to which it is added if it is new.
template <class Item>
uint32_t intern(const Item& item, std::vector<Item>& items,
                FlatMap<Item, uint32_t, ProfileHash>& indexes) {
  auto [index, added] = indexes.insert(item);
  if (added) {
    index = static_cast<uint32_t>(items.size());
    items.push_back(item);
  }
  return index;
}

class StackInterner {
 public:
  explicit StackInterner(std::vector<StackNode>& nodes) : nodes_(nodes) {}

  uint32_t push(uint32_t parent, uint32_t frame) {
    auto [node, added] = children_.insert(two_halves(parent, frame));
    if (added) {
      node = static_cast<uint32_t>(nodes_.size());
      nodes_.push_back({parent, frame});
    }
    return node;
  }

  void clear() {
    nodes_.resize(1);
    children_.clear();
  }

 private:
  std::vector<StackNode>& nodes_;
  FlatMap<uint64_t, uint32_t> children_;
};

class CellInterner {
 public:
  explicit CellInterner(std::vector<ProfileData::Cell>& cells) : cells_(cells) {}

  Weight& operator[](const ProfileData::CellKey& key) {
    auto [index, added] = indexes_.insert(key);
    if (added) {
      index = static_cast<uint32_t>(cells_.size());
      cells_.push_back({key, {}});
    }
    return cells_[index].weight;
  }

  void clear() {
    cells_.clear();
    indexes_.clear();
  }

 private:
  std::vector<ProfileData::Cell>& cells_;
  FlatMap<ProfileData::CellKey, uint32_t, ProfileHash> indexes_;
};

class StringInterner {
 public:
  explicit StringInterner(std::deque<std::string>& strings) : strings_(strings) {}

  /// `text` must stay where and as it is: it is first looked up by its address.
  uint32_t index_of(std::string_view text) {
    if (text.empty()) return 0;
    uint32_t& index = by_address_[{reinterpret_cast<uintptr_t>(text.data()), text.size()}];
    if (index) return index;
    const auto [entry, added] = by_text_.try_emplace(text, strings_.size());
    if (added) strings_.emplace_back(text);
    return index = entry->second;
  }

 private:
  std::deque<std::string>& strings_;
  FlatMap<std::pair<uint64_t, uint64_t>, uint32_t> by_address_;
  std::unordered_map<std::string_view, uint32_t> by_text_;
};

}  // namespace libprof::inline v1
