#include "libprof/profile/records/landing.hpp"

#include <linux/hw_breakpoint.h>

namespace libprof::inline v1 {
namespace {

Landing landing_of_fault(const ResolvedSample& sample) {
  constexpr uint64_t longest_instruction = 15;
  const std::optional<uint64_t> address = sample.fields->address();
  return address && *address - sample.ip.address < longest_instruction ? Landing::fetching
                                                                       : Landing::on;
}

}  // namespace

Landing landing_of(const ResolvedSample& sample, const perf_event_attr& event) {
  switch (event.type) {
    case PERF_TYPE_SOFTWARE:
      // A timer accepts any precision, and has none.
      if (event.config == PERF_COUNT_SW_CPU_CLOCK || event.config == PERF_COUNT_SW_TASK_CLOCK)
        return Landing::skidding;
      return landing_of_fault(sample);
    case PERF_TYPE_TRACEPOINT:
      return Landing::on;
    case PERF_TYPE_BREAKPOINT:
      return event.bp_type == HW_BREAKPOINT_X ? Landing::on : Landing::just_after;
    default:
      // `precise_ip` is only a request: Arm accepts any, and PEBS and IBS miss now and then.
      return sample.record->misc() & PERF_RECORD_MISC_EXACT_IP ? Landing::on : Landing::skidding;
  }
}

}  // namespace libprof::inline v1
