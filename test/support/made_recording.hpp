#pragma once

#include <sys/mman.h>

#include <libprof/recording.hpp>
#include <libprof/recording_writer.hpp>
#include <libprof/symbolizer.hpp>

#include "libprof/base/format.hpp"
#include "libprof/record/encode.hpp"
#include "test/support/fixtures.hpp"

namespace libprof::test {

/// A recording whose answer is known because the test writes it. Process 100 runs generated code,
/// so that its functions can have any names.
class MadeRecording {
 public:
  static constexpr int32_t pid = 100;

  explicit MadeRecording(uint64_t more_fields = PERF_SAMPLE_CALLCHAIN) {
    attr_->type = PERF_TYPE_SOFTWARE;
    attr_->sample_id_all = true;
    attr_->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                         PERF_SAMPLE_PERIOD | more_fields;
    name(pid, pid, "app");
    map(pid, code, 0x100000, "//anon");
  }

  void name(int32_t process, int32_t thread, std::string_view comm, bool exec = false) {
    append_comm(bytes_, {process, thread, comm, exec}, attr_, next_id(process, thread));
  }
  void map(int32_t process, uint64_t start, uint64_t length, std::string_view path,
           uint64_t offset = 0) {
    append_mmap(bytes_,
                {process, process, start, length, offset, path, true, {}, 0, 0, 0, 0, PROT_EXEC},
                attr_, next_id(process, process));
  }
  void fork(const TaskRecord& task) {
    append_fork(bytes_, task, attr_, next_id(task.pid, task.tid));
  }
  void exit(int32_t process, int32_t thread) {
    append_exit(bytes_, {process, 1, thread, 1}, attr_, next_id(process, thread));
  }

  /// `stack` has the innermost address first. Each record comes a millisecond after the last.
  void sample_at(int32_t process, int32_t thread, const std::vector<uint64_t>& stack,
                 uint64_t period = 1, uint64_t cpu = 0) {
    RecordBuilder record{bytes_, RecordType::sample, PERF_RECORD_MISC_USER};
    record.put(stack[0]).put(process).put(thread).put(*next_id(0, 0).time).put(cpu).put(period);
    if (attr_->sample_type & PERF_SAMPLE_CALLCHAIN)
      record.put(uint64_t{stack.size() + 1})
          .put(PERF_CONTEXT_USER)
          .put_bytes(std::as_bytes(std::span{stack}));
    record.finish();
  }

  /// `functions` has the outermost first.
  void sample(const std::vector<std::string>& functions, uint64_t period = 1, int32_t thread = pid,
              uint64_t cpu = 0) {
    std::vector<uint64_t> stack;
    for (const std::string& function : functions)
      stack.insert(stack.begin(), start_of(function) + 8);
    sample_at(pid, thread, stack, period, cpu);
  }

  /// Each function has 16 bytes.
  uint64_t start_of(const std::string& function) {
    return starts_.try_emplace(function, code + starts_.size() * 16).first->second;
  }

  ByteBuffer& bytes() { return bytes_; }
  SymbolOptions symbols() const { return {.symfs = folder_.path(), .cache_folder = ""}; }

  std::string save() {
    std::string map;
    for (const auto& [function, start] : starts_) str_append(map, "{:x} 10 {}\n", start, function);
    folder_.write("tmp/perf-100.map", map);
    RecordingWriter writer{folder_ / "made.data", {{.name = "cpu-clock", .attr = attr_}}};
    writer.features().sample_times = {0, time_};
    writer.write(bytes_);
    writer.finish();
    return folder_ / "made.data";
  }

 private:
  static constexpr uint64_t code = 0x700000;

  SampleId next_id(int32_t process, int32_t thread) {
    return {process, thread, time_ += 1'000'000};
  }

  ScratchFolder folder_;
  Attr attr_;
  ByteBuffer bytes_;
  uint64_t time_ = 0;
  std::map<std::string, uint64_t> starts_;
};

}  // namespace libprof::test
