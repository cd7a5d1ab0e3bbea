#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace libprof::inline v1 {

/// Numbers distinct items from 0, in the order in which they come. It is too slow for code that
/// runs once per stack.
template <class Item>
class Numbering {
 public:
  uint32_t operator()(const Item& item) {
    const auto [entry, added] = numbers_.try_emplace(item, items_.size());
    if (added) items_.push_back(item);
    return entry->second;
  }

  const std::vector<Item>& items() const { return items_; }

 private:
  std::map<Item, uint32_t> numbers_;
  std::vector<Item> items_;
};

}  // namespace libprof::inline v1
