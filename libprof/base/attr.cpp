#include <algorithm>
#include <array>
#include <cstring>

#include <libprof/attr.hpp>

#include "libprof/base/cursor.hpp"
#include "libprof/base/fail.hpp"

namespace libprof::inline v1 {
namespace {

constexpr uint32_t portable_size = 128;
constexpr size_t flags_offset = 40;

size_t config_offset(unsigned index) {
  constexpr std::array<size_t, 5> offsets = {8, 56, 64, 128, 136};
  if (index >= offsets.size())
    fail(std::errc::invalid_argument, "an attr has no config{}; use config to config4", index);
  return offsets[index];
}

uint64_t word_at(const Attr& attr, size_t offset) {
  return Cursor{attr.bytes().subspan(offset)}.u64();
}

}  // namespace

Attr::Attr() noexcept : Attr(Bytes{}) {}

Attr::Attr(std::span<const std::byte> bytes) noexcept : bytes_{} {
  std::copy_n(bytes.begin(), std::min(bytes.size(), capacity), bytes_);
  if (attr_.size == 0) attr_.size = minimal_size();
}

uint64_t Attr::config(unsigned index) const { return word_at(*this, config_offset(index)); }

void Attr::set_config(unsigned index, uint64_t value) {
  std::memcpy(&bytes_[config_offset(index)], &value, sizeof value);
  attr_.size = std::max(attr_.size, minimal_size());
}

bool Attr::flag(Flag flag) const noexcept {
  return word_at(*this, flags_offset) >> static_cast<unsigned>(flag) & 1;
}

void Attr::set_flag(Flag flag, bool value) noexcept {
  const uint64_t bit = uint64_t{1} << static_cast<unsigned>(flag);
  const uint64_t flags = (word_at(*this, flags_offset) & ~bit) | (value ? bit : 0);
  std::memcpy(&bytes_[flags_offset], &flags, sizeof flags);
}

uint32_t Attr::minimal_size() const noexcept {
  uint32_t size = capacity;
  while (size > portable_size && word_at(*this, size - 8) == 0) size -= 8;
  return size;
}

bool Attr::operator==(const Attr& other) const noexcept {
  return attr_.type == other.attr_.type &&
         std::memcmp(bytes_ + 8, other.bytes_ + 8, capacity - 8) == 0;
}

}  // namespace libprof::inline v1
