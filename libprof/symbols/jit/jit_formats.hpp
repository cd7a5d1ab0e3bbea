#pragma once

// The two ways in which runtimes describe their code. Both files only grow, so each reader takes
// the whole entries at the start of `bytes`, and returns their size.

#include "libprof/symbols/code_history.hpp"

namespace libprof::inline v1 {

/// Lines of "START SIZE NAME". With `is_end`, the last one needs no line end.
size_t read_perf_map(Bytes bytes, bool is_end, CodeHistory& history);

class JitDumpReader {
 public:
  /// Without `use_times`, all code is there from time 0.
  explicit JitDumpReader(bool use_times) : use_times_(use_times) {}

  size_t read(Bytes bytes, CodeHistory& history);

 private:
  void read_record(uint32_t type, uint64_t time, Cursor body, CodeHistory& history);

  bool use_times_;
  bool has_header_ = false;
  // The lines of some code come before it.
  FlatMap<uint64_t, std::span<const CodeHistory::Line>> pending_lines_;
  FlatMap<uint64_t, const CodeHistory::Code*> loaded_;  // the newest, by its start
};

}  // namespace libprof::inline v1
