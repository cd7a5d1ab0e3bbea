#include "libprof/profile/records/sample_skid.hpp"

#include <linux/hw_breakpoint.h>

namespace libprof::inline v1 {
namespace {

Skid skid_of_fault(const ResolvedSample& sample) {
  constexpr uint64_t longest_instruction = 15;
  const std::optional<uint64_t> address = sample.fields->address();
  return address && *address - sample.ip.address < longest_instruction ? Skid::instruction_fetch
                                                                       : Skid::none;
}

}  // namespace

Skid skid_of(const ResolvedSample& sample, const perf_event_attr& event) {
  switch (event.type) {
    case PERF_TYPE_SOFTWARE:
      // A timer accepts any precision, and has none.
      if (event.config == PERF_COUNT_SW_CPU_CLOCK || event.config == PERF_COUNT_SW_TASK_CLOCK)
        return Skid::variable;
      return skid_of_fault(sample);
    case PERF_TYPE_TRACEPOINT:
      return Skid::none;
    case PERF_TYPE_BREAKPOINT:
      return event.bp_type == HW_BREAKPOINT_X ? Skid::none : Skid::one_instruction;
    default:
      // `precise_ip` is only a request: Arm accepts any, and PEBS and IBS miss now and then.
      return sample.record->misc() & PERF_RECORD_MISC_EXACT_IP ? Skid::none : Skid::variable;
  }
}

}  // namespace libprof::inline v1
