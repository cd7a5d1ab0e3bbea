#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include <libprof/record.hpp>
#include <libprof/recording.hpp>

#include "test/support/process.hpp"

namespace libprof::test {

/// The records of a sampler or a file, kept for a test to look at.
struct Recorded {
  Recorded() = default;
  explicit Recorded(const std::string& path);

  void add(const Record& record) { records.emplace_back(record); }
  auto collector() {
    return [this](const Record& record) { add(record); };
  }

  size_t count(RecordType type) const;
  std::vector<Sample> samples() const;
  /// The samples whose address lies in a mapping, reported before them, whose path holds `name`.
  size_t samples_in(const std::string& name) const;
  std::set<std::string> thread_names() const;
  bool in_time_order() const;

  std::vector<OwnedRecord> records;
  // Of a file only.
  std::vector<RecordedEvent> events;
  HeaderFeatures features;
  bool recovered = false;
  RecordingLoss loss;
};

/// test/workloads/busy.c with its arguments.
Words busy(const std::string& mode, int amount);
/// Waits until it has printed that it is under way.
bool is_ready(const Process& process);

/// Whether this user may sample their own processes, and whether also in the kernel.
bool may_sample();
bool may_sample_kernel();

}  // namespace libprof::test
