#pragma once

// Small recordings for the tests, made in memory.

#include <string>
#include <vector>

#include <libprof/recording.hpp>
#include <libprof/recording_writer.hpp>

#include "libprof/perf_data/format.hpp"
#include "libprof/record/encode.hpp"
#include "test/support/process.hpp"

namespace libprof::test {

using Kind = RecordingWarning::Kind;
using Numbers = std::vector<uint64_t>;

/// Its samples have an ip, a tid, a time and a call chain.
inline RecordedEvent plain_event() {
  RecordedEvent event{.name = "my-clock", .ids = {7}};
  event.attr->type = PERF_TYPE_SOFTWARE;
  event.attr->sample_period = 1000;
  event.attr->sample_id_all = 1;
  event.attr->sample_type =
      PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN;
  return event;
}

inline ByteBuffer sample_at(uint64_t time, uint64_t ip = 1, const Numbers& chain = {},
                            int32_t tid = 5) {
  ByteBuffer bytes;
  RecordBuilder record{bytes, RecordType::sample, PERF_RECORD_MISC_USER};
  record.put(ip).put(tid).put(tid).put(time).put(uint64_t{chain.size()});
  record.put_bytes(std::as_bytes(std::span{chain})).finish();
  return bytes;
}

/// The times of the samples that are left.
inline Numbers times_in(Recording& recording) {
  Numbers times;
  for (const Record& record : recording)
    if (record.type() == RecordType::sample) times.push_back(record.time().value_or(0));
  return times;
}

inline Numbers times_in(const std::string& path, const RecordingOptions& options = {}) {
  Recording recording{path, options};
  return times_in(recording);
}

inline std::vector<Kind> warning_kinds(const Recording& recording) {
  std::vector<Kind> kinds;
  for (const RecordingWarning& warning : recording.warnings()) kinds.push_back(warning.kind);
  return kinds;
}

inline FileHeader header_of(const std::string& file) {
  return Cursor{bytes_of(file)}.read<FileHeader>();
}

template <class T>
std::string patched(std::string file, size_t offset, const T& value) {
  return file.replace(offset, sizeof value, text_of(object_bytes(value)));
}

/// The forms in which a recording can be written.
struct Form {
  bool pipe = false;
  int level = 0;
};
std::vector<Form> all_forms();
RecordingWriter writer_of(const std::string& path, Form form,
                          std::vector<RecordedEvent> events = {plain_event()},
                          HeaderFeatures features = {});

}  // namespace libprof::test
