#include "test/support/recorded.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

namespace libprof::test {
namespace {

bool may_open_clock(bool exclude_kernel) {
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .size = sizeof attr};
  attr.exclude_kernel = exclude_kernel;
  return close(static_cast<int>(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0))) == 0;
}

}  // namespace

Recorded::Recorded(const std::string& path) {
  Recording recording{path, {.order = RecordingOptions::Order::file}};
  for (const Record& record : recording) add(record);
  events.assign(recording.events().begin(), recording.events().end());
  features = recording.features();
  recovered = recording.recovered();
  loss = recording.loss();
}

size_t Recorded::count(RecordType type) const {
  return std::count_if(records.begin(), records.end(),
                       [type](const OwnedRecord& record) { return record->type() == type; });
}

std::vector<Sample> Recorded::samples() const {
  std::vector<Sample> found;
  for (const OwnedRecord& record : records)
    if (const auto sample = record->sample()) found.push_back(*sample);
  return found;
}

size_t Recorded::samples_in(const std::string& name) const {
  std::map<int32_t, std::vector<MmapRecord>> mappings;
  size_t found = 0;
  for (const OwnedRecord& record : records) {
    if (const auto fork = record->fork(); fork && !fork->synthesized)
      mappings[fork->pid] = mappings[fork->parent_pid];
    if (const auto mmap = record->mmap(); mmap && mmap->path.find(name) != std::string::npos)
      mappings[mmap->pid].push_back(*mmap);
    if (const auto sample = record->sample()) {
      const auto& own = mappings[record->cpu_mode() == CpuMode::kernel ? -1 : *sample->pid()];
      found += std::any_of(own.begin(), own.end(), [&sample](const MmapRecord& mmap) {
        return *sample->ip() - mmap.start < mmap.length;
      });
    }
  }
  return found;
}

std::set<std::string> Recorded::thread_names() const {
  std::set<std::string> names;
  for (const OwnedRecord& record : records)
    if (const auto comm = record->comm()) names.emplace(comm->name);
  return names;
}

bool Recorded::in_time_order() const {
  uint64_t last = 0;
  for (const OwnedRecord& record : records) {
    if (record->time().value_or(last) < last) return false;
    last = record->time().value_or(last);
  }
  return true;
}

Words busy(const std::string& mode, int amount) {
  return {workload("busy.c", "cc -O2 -g -pthread -fno-omit-frame-pointer"), mode,
          std::to_string(amount)};
}

bool is_ready(const Process& process) {
  return eventually([&process] { return !process.output().out.empty(); });
}

bool may_sample() { return may_open_clock(true); }
bool may_sample_kernel() { return may_open_clock(false); }

}  // namespace libprof::test
