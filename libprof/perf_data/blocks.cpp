#include "libprof/perf_data/blocks.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "libprof/base/files.hpp"

namespace libprof::inline v1 {
namespace {

// Blocks stay in memory up to this total, so a round that fits is read from the file only once.
constexpr size_t cached_bytes = 4 << 20;
constexpr size_t bytes_before_spilling = 32 << 20;
constexpr uint64_t most_spilled_bytes = uint64_t{4} << 30;

}  // namespace

RecordBlock* RecordBlockPool::create(ByteSource& source, uint64_t offset, size_t capacity) {
  if (spare_blocks_.empty()) spare_blocks_.push_back(&blocks_.emplace_back());
  RecordBlock* block = spare_blocks_.back();
  spare_blocks_.pop_back();
  *block = {.source = &source, .offset = offset, .capacity = capacity, .users = 1};
  allocate(*block);
  return block;
}

void RecordBlockPool::release(RecordBlock* block) {
  if (--block->users > 0) return;
  drop_bytes(*block);
  if (block->spilled_at) spare_places_.push_back(*block->spilled_at);
  spare_blocks_.push_back(block);
}

void RecordBlockPool::set_aside(RecordBlock& block, bool is_in_source) {
  if (is_in_source ? held_bytes_ > cached_bytes
                   : held_bytes_ > bytes_before_spilling && spill(block))
    drop_bytes(block);
}

bool RecordBlockPool::restore(RecordBlock& block) {
  allocate(block);
  const std::span bytes{block.bytes.get(), block.size};
  const bool whole =
      block.spilled_at && spill_file_
          ? read_at(spill_file_->get(), *block.spilled_at, bytes, "a temporary file") == block.size
          : block.source->read_again(block.offset, bytes);
  if (!whole) drop_bytes(block);
  return whole;
}

void RecordBlockPool::allocate(RecordBlock& block) {
  if (block.capacity == usual_capacity && !spare_buffers_.empty()) {
    block.bytes = std::move(spare_buffers_.back());
    spare_buffers_.pop_back();
  } else {
    block.bytes = std::make_unique_for_overwrite<std::byte[]>(block.capacity);
  }
  held_bytes_ += block.capacity;
}

void RecordBlockPool::drop_bytes(RecordBlock& block) {
  if (!block.bytes) return;
  held_bytes_ -= block.capacity;
  if (block.capacity == usual_capacity) spare_buffers_.push_back(std::move(block.bytes));
  block.bytes.reset();
}

/// What cannot be written simply stays in memory.
bool RecordBlockPool::spill(RecordBlock& block) {
  if (!spill_file_) {
    spill_file_ = create_nameless_file();
    spill_file_->hold();
    rlimit size{};  // writing past it would raise SIGXFSZ
    if (*spill_file_ && getrlimit(RLIMIT_FSIZE, &size) == 0)
      spill_limit_ = std::min<uint64_t>(most_spilled_bytes, size.rlim_cur);
  }
  if (block.size == 0 || block.size > usual_capacity) return false;
  if (spare_places_.empty()) {
    if (spill_size_ + usual_capacity > spill_limit_) return false;
    spare_places_.push_back(std::exchange(spill_size_, spill_size_ + usual_capacity));
  }
  const auto place = static_cast<off_t>(spare_places_.back());
  if (pwrite(spill_file_->get(), block.bytes.get(), block.size, place) !=
      static_cast<ssize_t>(block.size))
    return false;
  block.spilled_at = place;
  spare_places_.pop_back();
  return true;
}

}  // namespace libprof::inline v1
