#include "libprof/stack_counter/stack_sums.hpp"

#include "libprof/base/flat_map.hpp"
#include "libprof/base/sanitizer.hpp"
#include "libprof/elf/elf_file.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t typical_sum_size = 256;
constexpr size_t allocation_overhead = 16;

uint64_t hash_of(std::span<const uint64_t> frames, const Tags& tags) {
  uint64_t hash = 0;
  for (const uint64_t frame : frames) hash = (std::rotl(hash, 23) ^ frame) * 0x9e3779b97f4a7c15;
  for (const Tags::Entry& entry : tags.entries())
    hash = hash_words(hash, std::hash<std::string_view>{}(entry.value));
  return hash_words(hash);
}

size_t size_of_sum(std::span<const uint64_t> frames, const Tags& tags) {
  constexpr size_t tags_overhead = 64 + 3 * allocation_overhead;
  size_t bytes = sizeof(StackSums::Sum) + frames.size_bytes() + 2 * allocation_overhead;
  for (const Tags::Entry& entry : tags.entries())
    bytes += sizeof entry + entry.key.size() + entry.value.size();
  return bytes + (tags.empty() ? 0 : tags_overhead);
}

}  // namespace

void StackSums::Sum::add(uint64_t amount) noexcept {
  samples.fetch_add(1, std::memory_order_relaxed);
  if (value.fetch_add(amount, std::memory_order_relaxed) > UINT64_MAX - amount) overflowed = true;
}

Weight StackSums::Sum::weight() const noexcept {
  return {samples.load(), overflowed ? UINT64_MAX : value.load()};
}

StackSums::StackSums(size_t memory_limit)
    : buckets_(allocate_pages(sizeof(void*) * std::bit_floor(std::clamp<size_t>(
                                                  memory_limit / typical_sum_size, 512, 1 << 22)))),
      bytes_(buckets_.bytes().size()) {}

StackSums::~StackSums() {
  for (const Sum* sum : all()) delete sum;
}

std::span<StackSums::Sum*> StackSums::buckets() const {
  return {reinterpret_cast<Sum**>(buckets_.bytes().data()),
          buckets_.bytes().size() / sizeof(void*)};
}

StackSums::Sum* StackSums::find_or_add(std::span<const uint64_t> frames, const Tags& tags,
                                       size_t most_bytes) {
  const uint64_t hash = hash_of(frames, tags);
  const std::atomic_ref bucket{buckets()[hash & (buckets().size() - 1)]};
  for (Sum* first = bucket.load(std::memory_order_acquire);;) {
    for (Sum* sum = first; sum; sum = sum->next) {
      if (sum->hash != hash) continue;
      annotate_acquire(sum);
      if (std::ranges::equal(sum->frames, frames) && sum->tags == tags) return sum;
    }
    const size_t size = size_of_sum(frames, tags);
    if (bytes_ + size > most_bytes) return nullptr;
    std::unique_ptr<Sum> fresh{new Sum{{frames.begin(), frames.end()}, tags, hash, first}};
    annotate_release(fresh.get());
    if (!bucket.compare_exchange_strong(first, fresh.get())) continue;
    bytes_ += size;
    // A leak checker does not look for pointers in mapped pages.
    annotate_leak(fresh.get());
    return fresh.release();
  }
}

std::vector<const StackSums::Sum*> StackSums::all() const {
  std::vector<const Sum*> sums;
  for (Sum*& bucket : buckets())
    for (const Sum* sum = std::atomic_ref{bucket}.load(); sum; sum = sum->next) {
      annotate_acquire(sum);
      sums.push_back(sum);
    }
  return sums;
}

}  // namespace libprof::inline v1
