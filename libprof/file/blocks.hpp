#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "libprof/file/source.hpp"

namespace libprof::inline v0 {

/// A stretch of a recording that starts at a record. Its bytes may be dropped while it waits, and
/// read again when its turn comes.
struct RecordBlock {
  std::unique_ptr<std::byte[]> bytes;  // null while they are dropped
  ByteSource* source = nullptr;
  uint64_t offset = 0;
  size_t size = 0;
  size_t capacity = 0;
  size_t users = 0;
};

/// Owns the blocks, and reuses the buffer that was freed last, as it is still in the CPU's cache.
class RecordBlockPool {
 public:
  static constexpr size_t usual_capacity = 128 << 10;

  /// With one user.
  RecordBlock* create(ByteSource& source, uint64_t offset, size_t capacity) {
    if (spare_blocks_.empty()) spare_blocks_.push_back(&blocks_.emplace_back());
    RecordBlock* block = spare_blocks_.back();
    spare_blocks_.pop_back();
    *block = {.source = &source, .offset = offset, .capacity = capacity, .users = 1};
    allocate(*block);
    return block;
  }

  void release(RecordBlock* block) {
    if (--block->users > 0) return;
    drop_bytes(*block);
    spare_blocks_.push_back(block);
  }

  void allocate(RecordBlock& block) {
    if (block.capacity == usual_capacity && !spare_buffers_.empty()) {
      block.bytes = std::move(spare_buffers_.back());
      spare_buffers_.pop_back();
    } else {
      block.bytes = std::make_unique_for_overwrite<std::byte[]>(block.capacity);
    }
    held_bytes_ += block.capacity;
  }

  void drop_bytes(RecordBlock& block) {
    if (!block.bytes) return;
    held_bytes_ -= block.capacity;
    if (block.capacity == usual_capacity) spare_buffers_.push_back(std::move(block.bytes));
    block.bytes.reset();
  }

  size_t held_bytes() const { return held_bytes_; }

 private:
  std::deque<RecordBlock> blocks_;
  std::vector<RecordBlock*> spare_blocks_;
  std::vector<std::unique_ptr<std::byte[]>> spare_buffers_;
  size_t held_bytes_ = 0;
};

}  // namespace libprof::inline v0
