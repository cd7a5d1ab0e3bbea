#pragma once

// Reading a hardware counter without a system call, through the first page of its mapping. The
// protocol is described with perf_event_mmap_page in <linux/perf_event.h>.

#include <linux/perf_event.h>

#include <atomic>
#include <cstdint>

namespace libprof::inline v1 {

/// The instructions of this CPU. Only the observed thread may use them.
struct NativePmu {
#if defined(__x86_64__)
  /// Intel's top-down metrics share one register, which only the kernel can take apart.
  static bool has(uint32_t counter) { return !(counter & (1U << 29)); }
  static uint64_t counter(uint32_t number) { return __builtin_ia32_rdpmc(number); }
  static uint64_t cycles() { return __builtin_ia32_rdtsc(); }
#elif defined(__aarch64__)
  static bool has(uint32_t counter) { return counter <= 31; }
  static uint64_t counter(uint32_t number) {
    // A register's name is part of the instruction. 31 is the cycle counter.
    uint64_t value = 0, entry = 0;
    asm volatile(R"(
        adr %1, 1f
        add %1, %1, %w2, uxtw #2
        add %1, %1, %w2, uxtw #3
        isb
        br %1
    1:  .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30
        hint #36
        mrs %0, pmevcntr\n\()_el0
        b 2f
        .endr
        hint #36
        mrs %0, pmccntr_el0
    2:)"
                 : "=r"(value), "=&r"(entry)
                 : "r"(number));
    return value;
  }
  static uint64_t cycles() {
    uint64_t value = 0;
    asm volatile("mrs %0, cntvct_el0" : "=r"(value));
    return value;
  }
#else
  static bool has(uint32_t) { return false; }
  static uint64_t counter(uint32_t) { return 0; }
  static uint64_t cycles() { return 0; }
#endif
};

/// Without the clock, the page's times are as old as the last context switch, and multiplexing
/// could not be scaled.
inline bool offers_user_reads(const volatile perf_event_mmap_page& page) {
  return page.cap_user_rdpmc && page.cap_user_time;
}

/// Gives what `read` would: the count, and unless `times` is null, the enabled and running times.
/// False if the event is not on the PMU at this moment.
template <class Hardware = NativePmu>
bool read_in_user_space(const volatile perf_event_mmap_page& page, uint64_t& count,
                        uint64_t* times) {
  for (;;) {
    // The kernel writes the page on this thread's CPU, so only the compiler can reorder.
    const uint32_t sequence = page.lock;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    const uint32_t index = page.index;
    const unsigned unused_bits = 64 - page.pmc_width;
    if (index == 0 || !offers_user_reads(page) || !Hardware::has(index - 1) || unused_bits >= 64)
      return false;
    const auto counter = static_cast<int64_t>(Hardware::counter(index - 1) << unused_bits);
    count = static_cast<uint64_t>(page.offset) + static_cast<uint64_t>(counter >> unused_bits);
    if (times) {
      uint64_t cycles = Hardware::cycles();
      if (page.cap_user_time_short)
        cycles = page.time_cycles + ((cycles - page.time_cycles) & page.time_mask);
      __extension__ using Wide = unsigned __int128;
      const uint64_t passed =
          page.time_offset +
          static_cast<uint64_t>(Wide{cycles} * page.time_mult >> page.time_shift);
      times[0] = page.time_enabled + passed;
      times[1] = page.time_running + passed;
    }
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (page.lock == sequence) return true;
  }
}

}  // namespace libprof::inline v1
