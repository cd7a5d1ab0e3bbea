// Nearly every frame is left by a rule that needs only sp and fp, and those rules are cached for
// the whole process. A stack with any other frame, such as a signal's or one that a JIT compiler
// has registered, is left to the C++ runtime's unwinder, which is about twenty times slower.

#include "libprof/unwind/own_stack.hpp"

#include <sys/auxv.h>
#include <unwind.h>

#include <array>
#include <atomic>
#include <bit>

#include "libprof/unwind/loaded_objects.hpp"
#include "libprof/unwind/rule_cache.hpp"

// NOLINTBEGIN(performance-no-int-to-ptr): an unwinder computes addresses
namespace libprof::inline v1 {
namespace {

#ifdef __aarch64__
constexpr UnwindMachine own_machine = UnwindMachine::arm64;
#else
constexpr UnwindMachine own_machine = UnwindMachine::x86_64;
#endif

/// An UnwindRule in one word. The offsets count words.
struct PackedRule {
  uint64_t kind : 4;
  uint64_t cfa_offset : 20;
  int64_t return_offset : 20;
  int64_t fp_offset : 20;
};

PackedRule pack_rule(const UnwindRule& rule) {
  constexpr int32_t limit = 8 << 19;
  for (const int32_t offset : {rule.cfa_offset, rule.return_offset, rule.fp_offset})
    if (offset % 8 != 0 || offset <= -limit || offset >= limit) return {UnwindRule::general};
  if (rule.is_simple() && (rule.cfa_offset < 0 || rule.return_offset == 0))
    return {UnwindRule::general};
  return {rule.kind, static_cast<uint64_t>(rule.cfa_offset / 8), rule.return_offset / 8,
          rule.fp_offset / 8};
}

/// The loaded bytes from `address` to the end of its segment.
LinkedBytes rest_of_segment(const ObjectImage& image, uint64_t address) {
  for (const ElfW(Phdr) & header : image.headers)
    if (const uint64_t within = address - image.bias - header.p_vaddr;
        header.p_type == PT_LOAD && within < header.p_filesz)
      return {{reinterpret_cast<const std::byte*>(address), header.p_filesz - within}, address};
  return {};
}

/// Not inlined, so that its large locals are on the stack only while it runs.
[[gnu::noinline]] PackedRule read_rule(const ObjectImage& image, uint64_t address) {
  LinkedBytes header;
  for (const ElfW(Phdr) & segment : image.headers)
    if (segment.p_type == PT_GNU_EH_FRAME)
      header = rest_of_segment(image, image.bias + segment.p_vaddr);
  const std::optional<uint64_t> start = FrameSection::start_in_header(header);
  if (!start) return {UnwindRule::general};
  const FrameSection frames{FrameSection::Format::eh_frame, rest_of_segment(image, *start), header};
  const std::optional<Fde> fde = frames.entry_from(address);
  if (!fde || address - fde->start >= fde->size)
    // On arm64, the signal trampoline has no CFI.
    return {own_machine == UnwindMachine::arm64 ? UnwindRule::general : UnwindRule::unknown};
  const std::optional<FrameRow> row = row_at(*fde, frames.section(), address);
  return row ? pack_rule(reduce_row(*row, architecture_of(own_machine)))
             : PackedRule{UnwindRule::general};
}

/// A direct-mapped cache that any thread reads and writes without a lock. An entry whose two words
/// come from different writers matches no frame.
struct CachedRule {
  std::atomic<uint64_t> frame_xor_rule;
  std::atomic<uint64_t> rule;
};
constexpr unsigned own_rule_bits = 16;
constinit std::array<CachedRule, size_t{1} << own_rule_bits> own_rules{};

PackedRule rule_of(uint64_t frame, const ObjectImage& image, uint64_t address) {
  CachedRule& entry = own_rules[frame * 0x9e3779b97f4a7c15 >> (64 - own_rule_bits)];
  uint64_t rule = entry.rule.load(std::memory_order_relaxed);
  if ((entry.frame_xor_rule.load(std::memory_order_relaxed) ^ rule) != frame) [[unlikely]] {
    rule = std::bit_cast<uint64_t>(read_rule(image, address));
    entry.rule.store(rule, std::memory_order_relaxed);
    entry.frame_xor_rule.store(frame ^ rule, std::memory_order_relaxed);
  }
  return std::bit_cast<PackedRule>(rule);
}

uint64_t without_signature(uint64_t address) {
#ifdef __aarch64__
  // XPACLRI, which does nothing on a CPU without pointer authentication.
  asm("mov x30, %0; hint 7; mov %0, x30" : "+r"(address) : : "x30");
#endif
  return address;
}

/// Takes in the addresses of a walk, and keeps those from the first that is wanted.
struct FrameCollector {
  /// Also makes `current` the address's image.
  uint64_t frame_of(uint64_t address, bool is_return_address) {
    if (!current.image.contains(address - is_return_address)) [[unlikely]]
      current = numbered_image_at(address - is_return_address);
    return std::bit_cast<uint64_t>(
        OwnFrame{address - current.image.bias, current.number, is_return_address});
  }

  /// False if there is no room.
  bool add(uint64_t address, uint64_t frame) {
    if (walk.frames == 0 && address != first_address) return true;
    if (walk.frames == frames.size()) {
      walk.end = UnwindEnd::depth_limit;
      return false;
    }
    frames[walk.frames++] = frame;
    return true;
  }

  uint64_t first_address;
  std::span<uint64_t> frames;
  NumberedImage current{};
  OwnWalk walk{};
};

/// False if a frame has no simple rule.
[[gnu::noinline, gnu::no_sanitize_address]] bool walk_by_simple_rules(FrameCollector& out) {
  uint64_t pc = 0;
  uint64_t sp = 0;
  uint64_t fp = 0;
  // The frame pointer is read first, because the compiler may allocate its register to one of the
  // outputs.
#if defined(__x86_64__)
  asm volatile("mov %%rbp, %0; mov %%rsp, %1; lea 0(%%rip), %2" : "=r"(fp), "=r"(sp), "=r"(pc));
#elif defined(__aarch64__)
  asm volatile("mov %0, x29; mov %1, sp; adr %2, . + 4" : "=r"(fp), "=r"(sp), "=r"(pc));
#else
  return false;
#endif
  for (;;) {
    const uint64_t frame = out.frame_of(pc, true);
    if (out.current.number == 0) return false;
    if (!out.add(pc, frame)) return true;
    const PackedRule rule = rule_of(frame, out.current.image, pc - 1);
    if (rule.kind > UnwindRule::from_fp) [[unlikely]] {
      if (rule.kind == UnwindRule::outermost) out.walk.end = UnwindEnd::entry_point;
      return rule.kind != UnwindRule::general;
    }
    const uint64_t cfa =
        (rule.kind == UnwindRule::from_sp ? sp : fp) + 8 * uint64_t{rule.cfa_offset};
    if (cfa <= sp) return false;  // a switch of stacks
    const auto* saved = reinterpret_cast<const uint64_t*>(cfa);
    pc = without_signature(saved[rule.return_offset]);
    if (rule.fp_offset != 0) fp = saved[rule.fp_offset];
    sp = cfa;
    if (pc == 0) {
      out.walk.end = UnwindEnd::entry_point;
      return true;
    }
  }
}

void walk_by_runtime(FrameCollector& collector) {
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* data) {
        FrameCollector& out = *static_cast<FrameCollector*>(data);
        int is_exact = 0;
        const uint64_t pc = _Unwind_GetIPInfo(context, &is_exact);
        // A static program registers its CFI with the runtime, all but that of _start.
        if (pc == 0 || pc - getauxval(AT_ENTRY) < entry_code_size)
          out.walk.end = UnwindEnd::entry_point;
        return pc != 0 && out.add(pc, out.frame_of(pc, !is_exact)) ? _URC_NO_REASON
                                                                   : _URC_END_OF_STACK;
      },
      &collector);
}

}  // namespace

OwnWalk walk_own_stack(const void* first_return_address, std::span<uint64_t> frames) {
  FrameCollector out{without_signature(reinterpret_cast<uintptr_t>(first_return_address)), frames};
  if (walk_by_simple_rules(out) && out.walk.frames > 0) return out.walk;
  out.walk = {};
  walk_by_runtime(out);
  return out.walk;
}

}  // namespace libprof::inline v1
// NOLINTEND(performance-no-int-to-ptr)
