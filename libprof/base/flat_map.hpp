#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace libprof::inline v1 {

/// Spreads two words over one.
inline uint64_t hash_words(uint64_t a, uint64_t b = 0) {
  __extension__ using Wide = unsigned __int128;
  const Wide product = Wide{a ^ 0x9e3779b97f4a7c15} * (b ^ 0xd6e8feb86659fd93);
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64) ^ a ^
         std::rotl(b, 32);
}

struct WordHash {
  uint64_t operator()(uint64_t key) const { return hash_words(key); }
  uint64_t operator()(const std::pair<uint64_t, uint64_t>& key) const {
    return hash_words(key.first, key.second);
  }
};

/// An open-addressing hash map for the per-sample paths, where std::unordered_map's nodes and
/// divisions cost several times the rest. It only grows, and growing moves its values.
template <class Key, class Value, class Hash = WordHash>
class FlatMap {
 public:
  size_t size() const { return size_; }

  const Value* find(const Key& key) const {
    const Slot& slot = slots_[index_of(key)];
    return slot.used ? &slot.value : nullptr;
  }
  Value* find(const Key& key) { return const_cast<Value*>(std::as_const(*this).find(key)); }

  /// The value, and whether it is new and so value-initialised.
  std::pair<Value&, bool> insert(const Key& key) {
    Slot* slot = &slots_[index_of(key)];
    if (slot->used) [[likely]]
      return {slot->value, false};
    if (++size_ * 2 > slots_.size()) {
      grow();
      slot = &slots_[index_of(key)];
    }
    slot->key = key;
    slot->used = true;
    return {slot->value, true};
  }
  Value& operator[](const Key& key) { return insert(key).first; }

  /// In no particular order.
  template <class Visit>
  void for_each(Visit&& visit) const {
    for (const Slot& slot : slots_)
      if (slot.used) visit(slot.key, slot.value);
  }

  /// Keeps its memory.
  void clear() {
    slots_.assign(slots_.size(), Slot{});
    size_ = 0;
  }

 private:
  struct Slot {
    Key key{};
    Value value{};
    bool used = false;
  };

  size_t index_of(const Key& key) const {
    size_t index = Hash{}(key)&mask_;
    while (slots_[index].used && !(slots_[index].key == key)) index = (index + 1) & mask_;
    return index;
  }

  void grow() {
    std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(slots_.size() * 2));
    mask_ = slots_.size() - 1;
    for (Slot& slot : old)
      if (slot.used) slots_[index_of(slot.key)] = std::move(slot);
  }

  std::vector<Slot> slots_ = std::vector<Slot>(4);
  size_t mask_ = 3;
  size_t size_ = 0;
};

}  // namespace libprof::inline v1
