#pragma once

// perf's words for what the hardware puts in a sample.

#include <string>

#include <libprof/sample.hpp>

namespace libprof::inline v1 {

struct DataSourceText {
  std::string level;
  std::string snoop;
  std::string tlb;
  std::string locked;
  std::string blocked;
};
DataSourceText describe_data_source(uint64_t data_source);

/// Such as "|OP LOAD|LVL L1 hit|SNP None|TLB L1 or L2 hit|LCK No|BLK  N/A".
std::string data_source_text(uint64_t data_source);

/// Empty if it is unknown.
std::string_view branch_type_name(const Branch& branch);
/// Such as "P/-/-/4/COND/-".
std::string branch_flags_text(const Branch& branch);

/// Such as "4K", or "N/A" for 0.
std::string page_size_text(uint64_t size);

}  // namespace libprof::inline v1
