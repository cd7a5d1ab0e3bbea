#include "libprof/sampling/overflows.hpp"

#include <algorithm>

namespace libprof::inline v1 {
namespace {

/// Without a sample for this long, the target has left the CPU.
constexpr std::chrono::milliseconds longest_wait_for_loss{50};

}  // namespace

Overflows::Overflows(const SamplingEvents& events, RingSet& rings, MergeQueue& queue)
    : events_(events), rings_(rings), queue_(queue) {
  const SamplingPlan& plan = events.plan();
  if (!plan.fills_gaps) return;
  const double ratio =
      plan.reserve ? *time_per_sample(plan.reserve->attr) /
                         *time_per_sample(plan.events[0].request.attr, plan.events[0].request.name)
                   : 0;
  // The reader is woken when a ring is half full, so the samples in the second half were taken
  // while the reader was already late. These share the lost periods.
  const size_t neighbours = std::max<size_t>(rings.ring_size() / plan.largest_sample / 2, 1);
  for (size_t index = 0; index < plan.events.size(); index++)
    for (const OpenedEvent& opened : events.opened(index))
      if (!cpus_.contains(opened.cpu)) cpus_.emplace(opened.cpu, OnCpu{{ratio, neighbours}, index});
}

bool Overflows::intercept(const RingSet::Ring& ring, const Record& record) {
  const auto found = cpus_.find(ring.cpu);
  if (found == cpus_.end()) return false;
  OnCpu& cpu = found->second;
  if (record.type() == RecordType::sample) {
    ring.takes_samples ? cpu.filler.note_sample(record) : cpu.filler.keep_reserve_sample(record);
    return !ring.takes_samples;
  }
  if (record.type() != RecordType::lost || !ring.takes_samples) return false;
  cpu.lost += record.lost()->count;
  cpu.filler.close_gap(cpu.lost, record.time().value_or(UINT64_MAX), queue_, periods_);
  return events_.plan().reserve.has_value();
}

uint64_t Overflows::close_gaps(bool at_once) {
  uint64_t limit = UINT64_MAX;
  for (RingSet::Ring& ring : rings_.rings()) {
    const auto found = ring.overflow && ring.takes_samples ? cpus_.find(ring.cpu) : cpus_.end();
    if (found == cpus_.end() || ring.overflow->counted) continue;
    GapFiller& filler = found->second.filler;
    if (at_once || ring.overflow->quiet_for >= longest_wait_for_loss) {
      filler.close_gap(events_.lost_on_cpu(found->second.event, ring.cpu), UINT64_MAX, queue_,
                       periods_);
      ring.overflow->counted = true;
    } else {
      limit = std::min(limit, filler.first_affected() - 1);
    }
  }
  return limit;
}

Record Overflows::reweigh(const Record& record, const Decoder& decoder) {
  if (periods_.empty() || record.type() != RecordType::sample) [[likely]]
    return record;
  const auto entry = periods_.extract(*record.time());
  if (!entry) return record;
  reweighed_.assign(record.bytes().begin(), record.bytes().end());
  const ptrdiff_t offset =
      record.sample()->bytes_of(PERF_SAMPLE_PERIOD).data() - record.bytes().data();
  std::memcpy(reweighed_.data() + offset, &entry.mapped(), sizeof(uint64_t));
  return decoder.decode(reweighed_);
}

uint64_t Overflows::sum(uint64_t (GapFiller::*count)() const, std::optional<size_t> event) const {
  uint64_t total = 0;
  for (const auto& [number, cpu] : cpus_)
    if (event.value_or(cpu.event) == cpu.event) total += (cpu.filler.*count)();
  return total;
}

}  // namespace libprof::inline v1
