#include <libprof/event.hpp>

#include "libprof/base/cursor.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/event/generic.hpp"

namespace libprof::inline v1 {
namespace {

// Each of these names bits, from the lowest up; those of samples after in_perfs_order.
constexpr std::string_view sample_bits =
    "IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK REGS_USER STACK_USER "
    "IDENTIFIER REGS_INTR DATA_SRC WEIGHT TRANSACTION PHYS_ADDR AUX CGROUP DATA_PAGE_SIZE "
    "CODE_PAGE_SIZE WEIGHT_STRUCT";
constexpr std::string_view read_bits = "TOTAL_TIME_ENABLED TOTAL_TIME_RUNNING ID GROUP LOST";
constexpr std::string_view branch_bits =
    "USER KERNEL HV ANY ANY_CALL ANY_RETURN IND_CALL ABORT_TX IN_TX NO_TX COND CALL_STACK IND_JUMP "
    "CALL NO_FLAGS NO_CYCLES TYPE_SAVE HW_INDEX PRIV_SAVE COUNTERS";
constexpr std::string_view flags_before_precision =
    "disabled inherit pinned exclusive exclude_user exclude_kernel exclude_hv exclude_idle mmap "
    "comm "
    "freq inherit_stat enable_on_exec task watermark";
constexpr std::string_view flags_after_precision =
    "mmap_data sample_id_all exclude_host exclude_guest exclude_callchain_kernel "
    "exclude_callchain_user mmap2 comm_exec use_clockid context_switch write_backward namespaces "
    "ksymbol bpf_event aux_output cgroup text_poke build_id inherit_thread remove_on_exec sigtrap "
    "defer_callchain defer_output";
constexpr std::string_view aux_action_bits = "aux_start_paused aux_pause aux_resume";

constexpr std::string_view type_names[] = {"HARDWARE", "SOFTWARE", "TRACEPOINT",
                                           "HW_CACHE", "RAW",      "BREAKPOINT"};

std::string hex(uint64_t value) { return value == 0 ? "0" : str_format("{:#x}", value); }

/// perf prints five neighbouring fields in another order than their bits have.
uint64_t in_perfs_order(uint64_t sample_type) {
  uint64_t moved = sample_type & ~(uint64_t{0x1f} * PERF_SAMPLE_WEIGHT);
  uint64_t place = PERF_SAMPLE_WEIGHT;
  for (const uint64_t field : {PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_REGS_INTR, PERF_SAMPLE_DATA_SRC,
                               PERF_SAMPLE_WEIGHT, PERF_SAMPLE_TRANSACTION}) {
    if (sample_type & field) moved |= place;
    place <<= 1;
  }
  return moved;
}

class Fields {
 public:
  void text(std::string_view name, std::string_view value, std::string_view note = {}) {
    str_append(text_, "{}{}: {}", text_.empty() ? "" : ", ", name, value);
    if (!note.empty()) str_append(text_, " ({})", note);
  }

  template <class Integer>
  void decimal(std::string_view name, Integer value) {
    if (value != 0) text(name, str_format("{}", value));
  }

  void hexadecimal(std::string_view name, uint64_t value) {
    if (value != 0) text(name, hex(value));
  }

  void set(std::string_view name, uint64_t bits, std::string_view bit_names) {
    if (bits == 0) return;
    std::vector<std::string> members;
    const std::vector<std::string_view> names = split(bit_names, ' ');
    for (size_t bit = 0; bit < names.size(); bit++)
      if (bits >> bit & 1) members.emplace_back(names[bit]);
    if (const uint64_t unknown = bits >> names.size() << names.size())
      members.push_back(hex(unknown));
    text(name, join(members, "|"));
  }

  void flags(uint64_t bits, std::string_view bit_names) {
    for (const std::string_view name : split(bit_names, ' ')) {
      decimal(name, bits & 1);
      bits >>= 1;
    }
  }

  std::string take() { return std::move(text_); }

 private:
  std::string text_;
};

}  // namespace

std::string to_string(const Attr& attr) {
  // By offset, for the fields that an old header lacks.
  const auto word = [&](size_t offset) { return Cursor{attr.bytes().subspan(offset)}.u64(); };
  const uint64_t flags = word(40);
  const uint64_t code = has_extended_type(attr->type) ? attr->config & UINT32_MAX : attr->config;

  Fields fields;
  fields.text(
      "type", str_format("{}", attr->type),
      attr->type < std::size(type_names) ? str_format("PERF_TYPE_{}", type_names[attr->type]) : "");
  fields.decimal("size", attr->size);
  fields.text("config", hex(attr->config), generic_constant({attr->type, code}));
  fields.decimal("{ sample_period, sample_freq }", attr->sample_period);
  fields.set("sample_type", in_perfs_order(attr->sample_type), sample_bits);
  fields.set("read_format", attr->read_format, read_bits);
  fields.flags(flags, flags_before_precision);
  fields.decimal("precise_ip", flags >> 15 & 3);
  fields.flags(flags >> 17, flags_after_precision);
  fields.decimal("{ wakeup_events, wakeup_watermark }", attr->wakeup_events);
  fields.decimal("bp_type", attr->bp_type);
  fields.hexadecimal("{ bp_addr, config1 }", attr.config(1));
  fields.hexadecimal("{ bp_len, config2 }", attr.config(2));
  fields.set("branch_sample_type", attr->branch_sample_type, branch_bits);
  fields.hexadecimal("sample_regs_user", attr->sample_regs_user);
  fields.decimal("sample_stack_user", attr->sample_stack_user);
  fields.decimal("clockid", attr->clockid);
  fields.hexadecimal("sample_regs_intr", attr->sample_regs_intr);
  fields.decimal("aux_watermark", attr->aux_watermark);
  fields.decimal("sample_max_stack", attr->sample_max_stack);
  fields.decimal("aux_sample_size", word(112) & UINT32_MAX);
  fields.decimal("sig_data", word(120));
  fields.hexadecimal("config3", attr.config(3));
  fields.hexadecimal("config4", attr.config(4));
  fields.flags(word(112) >> 32, aux_action_bits);
  return fields.take();
}

}  // namespace libprof::inline v1
