#include "libprof/opening/record_clock.hpp"

#include <sys/mman.h>

#include <cstring>
#include <ctime>

#include "libprof/opening/opener.hpp"
#include "libprof/perf_data/format.hpp"

namespace libprof::inline v1 {
namespace {

/// The last of the header's 256 feature bits. perf counts its own up from 1.
constexpr unsigned clock_offset_bit = 255;

int64_t read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return nanoseconds_of(now);
}

/// Reads the records' clock. Mapping the ring makes the kernel write an MMAP record into that same
/// ring, and the record's timestamp is the current time.
std::optional<int64_t> time_a_record(const Descriptor& event) {
  const MemoryMap ring{2 * page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, event.get()};
  if (!ring) return std::nullopt;
  const Bytes data = ring.bytes().subspan(page_size());
  const auto header = load_unaligned<perf_event_header>(data.data());
  if (header.type != PERF_RECORD_MMAP || header.size < 16 || header.size > data.size())
    return std::nullopt;
  return load_unaligned<int64_t>(&data[header.size - sizeof(int64_t)]);
}

}  // namespace

std::optional<ClockOffset> measure_clock_offset(const Attr& attr) {
  Descriptor event;
  if (!attr->use_clockid) {
    Attr dummy;
    dummy->type = PERF_TYPE_SOFTWARE;
    dummy->config = PERF_COUNT_SW_DUMMY;
    dummy->sample_type = PERF_SAMPLE_TIME;
    dummy->sample_id_all = dummy->mmap_data = dummy->exclude_kernel = dummy->exclude_hv = true;
    event = open_perf_event(dummy, {.pid = 0, .tid = 0});
    if (!event) return std::nullopt;
  }
  const int64_t before = read_clock(CLOCK_REALTIME);
  const std::optional<int64_t> time = event ? time_a_record(event) : read_clock(attr->clockid);
  if (!time) return std::nullopt;
  return ClockOffset{before - *time, read_clock(CLOCK_REALTIME) - *time};
}

void store_clock_offset(HeaderFeatures& features, ClockOffset offset) {
  if (const auto earlier = stored_clock_offset(features))
    offset = {std::min(offset.least, earlier->least), std::max(offset.most, earlier->most)};
  const auto bytes = std::as_bytes(std::span{&offset, 1});
  features.other_sections[clock_offset_bit] = {bytes.begin(), bytes.end()};
}

std::optional<ClockOffset> stored_clock_offset(const HeaderFeatures& features) {
  const auto found = features.other_sections.find(clock_offset_bit);
  if (found != features.other_sections.end() && found->second.size() >= sizeof(ClockOffset))
    return load_unaligned<ClockOffset>(found->second.data());
  if (!features.clock_reference) return std::nullopt;
  const auto offset =
      static_cast<int64_t>(features.clock_reference->time_of_day - features.clock_reference->time);
  return ClockOffset{offset, offset};
}

}  // namespace libprof::inline v1
