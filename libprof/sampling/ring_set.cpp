#include "libprof/sampling/ring_set.hpp"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <bit>

#include "libprof/base/cursor.hpp"
#include "libprof/base/fail.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t side_band_ring = size_t{512} << 10;
constexpr size_t most_for_all_cpus = size_t{256} << 20;

}  // namespace

RingSet::RingSet(const SamplingEvents& events, std::optional<size_t> size)
    : events_(events), largest_record_(events.plan().largest_sample) {
  const size_t share = std::bit_floor(most_for_all_cpus / events.opener().places().cpus().size());
  ring_size_ = size ? std::bit_ceil(std::clamp(*size, page_size(), SIZE_MAX / 2))
                    : std::min(events.plan().suitable_ring, std::max(share, side_band_ring));
  if (ring_size_ <= largest_record_)
    fail(std::errc::invalid_argument,
         "a ring of {} KiB cannot hold one sample of {} bytes; make it larger "
         "(`SamplerOptions::ring_size`), or copy less of "
         "the stack",
         ring_size_ >> 10, largest_record_);
  for (;; ring_size_ /= 2, shrunk_ = true) {
    try {
      map_all(events);
      break;
    } catch (const Error& error) {
      const bool too_large = error.code() == std::errc::operation_not_permitted ||
                             error.code() == std::errc::not_enough_memory;
      if (size || !too_large || ring_size_ / 2 < std::max(page_size(), largest_record_ + 1)) throw;
    }
  }

  const auto share_ring = [](RingBuffer& ring, int fd) {
    if (ring.fd() != fd) ring.add_event(fd);
  };
  for_each_descriptor(events.trackers(), [&](const OpenedEvent& tracker, int fd) {
    share_ring(rings_.at(tracker.cpu).buffer, fd);
    // A descriptor is woken only while its task lives, so each task's is watched.
    epoll_event interest{.events = EPOLLIN, .data = {.u64 = watched_++}};
    if (epoll_ctl(events.epoll().number(), EPOLL_CTL_ADD, fd, &interest) != 0)
      fail_errno(errno, "cannot wait for samples");
  });
  for (size_t i = 0; i < events.plan().events.size(); i++)
    for_each_descriptor(events.opened(i), [&](const OpenedEvent& event, int fd) {
      share_ring(events.plan().overwrite ? overwriting_.at(event.cpu) : rings_.at(event.cpu).buffer,
                 fd);
    });
}

void RingSet::map_all(const SamplingEvents& events) {
  rings_.clear();
  overwriting_.clear();
  const bool overwrite = events.plan().overwrite;
  const CpuList& sampled = events.opener().target().cpu_list();
  const auto map_forward = [&](const OpenedEvent& event) {
    const bool takes_samples = !overwrite && (sampled.empty() || sampled.contains(event.cpu));
    // Records about mappings come in bursts, however small a flight recorder's memory is.
    const size_t side_band = std::clamp(ring_size_, side_band_ring / 8, side_band_ring);
    if (!rings_.contains(event.cpu))
      rings_.emplace(event.cpu, Ring{RingBuffer{event.fd.get(),
                                                {.size = takes_samples ? ring_size_ : side_band}}});
  };
  for (const OpenedEvent& tracker : events.trackers()) map_forward(tracker);
  for (size_t i = 0; i < events.plan().events.size(); i++)
    for (const OpenedEvent& event : events.opened(i))
      if (overwrite)
        overwriting_.try_emplace(event.cpu, event.fd.get(), RingBufferOptions{ring_size_, true});
      else
        map_forward(event);
}

bool RingSet::check_ended() {
  std::array<epoll_event, 64> ready{};
  for (size_t ends = 1; ends > 0 && !ended_;) {
    ends = 0;
    const int count = epoll_wait(fd(), ready.data(), ready.size(), 0);
    for (const epoll_event& event : std::span{ready}.first(std::max(count, 0))) {
      if (!(event.events & (EPOLLHUP | EPOLLERR))) continue;
      ends++;
      ended_ = --watched_ == 0;
      if (ended_) break;
      for_each_descriptor(std::span{events_.trackers()}.subspan(event.data.u64, 1),
                          [this](const OpenedEvent&, int tracker) {
                            epoll_ctl(events_.epoll().number(), EPOLL_CTL_DEL, tracker, nullptr);
                          });
    }
  }
  return ended_;
}

std::vector<RingHead> RingSet::heads() const {
  std::vector<RingHead> heads;
  for (const auto& [cpu, ring] : rings_) heads.push_back({cpu, head_of(ring.buffer)});
  return heads;
}

void RingSet::drain(const RingBuffer::Visitor& visit) {
  for (auto& [cpu, ring] : rings_) {
    size_t bytes = 0;
    ring.buffer.drain([&](Bytes record) {
      bytes += record.size();
      largest_record_ = std::max(largest_record_, record.size());
      visit(record);
    });
    if (bytes > 0) ring.was_full = bytes + 2 * largest_record_ >= ring.buffer.size();
  }
}

void RingSet::drain_overwriting(const RingBuffer::Visitor& visit) {
  for (auto& [cpu, ring] : overwriting_) ring.drain(visit);
}

bool RingSet::may_have_unreported_loss() const {
  return std::any_of(rings_.begin(), rings_.end(),
                     [](const auto& ring) { return ring.second.was_full; });
}

}  // namespace libprof::inline v1
