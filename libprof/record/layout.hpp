#pragma once

#include <array>
#include <memory>

#include <libprof/record.hpp>

#include "libprof/base/cursor.hpp"

namespace libprof::inline v1 {

// The kernel's constants that old headers lack.
constexpr uint64_t sample_aux = 1U << 20;
constexpr uint64_t sample_cgroup = 1U << 21;
constexpr uint64_t sample_data_page_size = 1U << 22;
constexpr uint64_t sample_code_page_size = 1U << 23;
constexpr uint64_t sample_weight_struct = 1U << 24;
constexpr uint64_t read_format_lost = 1U << 4;
constexpr uint64_t branch_hardware_index = 1U << 17;
constexpr uint64_t branch_counters = 1U << 19;
constexpr uint16_t misc_mmap_build_id = 1U << 14;
constexpr uint64_t context_user_deferred = static_cast<uint64_t>(-640);

/// A sample's fields in the order in which the kernel writes them. Its header's comment has AUX
/// too early.
constexpr std::array<uint64_t, 25> sample_field_order = {PERF_SAMPLE_IDENTIFIER,
                                                         PERF_SAMPLE_IP,
                                                         PERF_SAMPLE_TID,
                                                         PERF_SAMPLE_TIME,
                                                         PERF_SAMPLE_ADDR,
                                                         PERF_SAMPLE_ID,
                                                         PERF_SAMPLE_STREAM_ID,
                                                         PERF_SAMPLE_CPU,
                                                         PERF_SAMPLE_PERIOD,
                                                         PERF_SAMPLE_READ,
                                                         PERF_SAMPLE_CALLCHAIN,
                                                         PERF_SAMPLE_RAW,
                                                         PERF_SAMPLE_BRANCH_STACK,
                                                         PERF_SAMPLE_REGS_USER,
                                                         PERF_SAMPLE_STACK_USER,
                                                         PERF_SAMPLE_WEIGHT,
                                                         sample_weight_struct,
                                                         PERF_SAMPLE_DATA_SRC,
                                                         PERF_SAMPLE_TRANSACTION,
                                                         PERF_SAMPLE_REGS_INTR,
                                                         PERF_SAMPLE_PHYS_ADDR,
                                                         sample_cgroup,
                                                         sample_data_page_size,
                                                         sample_code_page_size,
                                                         sample_aux};

/// The same for the words that end the other records.
constexpr std::array<uint64_t, 6> trailer_field_order = {PERF_SAMPLE_TID, PERF_SAMPLE_TIME,
                                                         PERF_SAMPLE_ID,  PERF_SAMPLE_STREAM_ID,
                                                         PERF_SAMPLE_CPU, PERF_SAMPLE_IDENTIFIER};

/// Where one event's records have their fields.
class RecordLayout : public std::enable_shared_from_this<RecordLayout> {
 public:
  explicit RecordLayout(const Attr& attr, std::optional<Tracepoint> tracepoint = {});

  const Attr& attr() const { return attr_; }
  const std::optional<Tracepoint>& tracepoint() const { return tracepoint_; }

  /// The size of the words that end a record other than a sample.
  size_t trailer_size() const { return trailer_size_; }

  /// The offset of one of the trailer's fields in a record of this size, or 0 if it is not there.
  size_t offset_of(uint64_t field, bool is_sample, size_t size) const {
    if (is_sample) {
      const size_t offset = fixed_.offset_of(field);
      return offset + 8 <= size ? offset : 0;
    }
    const size_t from_end = from_end_[std::countr_zero(field)];
    return from_end && trailer_size_ + sizeof(perf_event_header) <= size ? size - from_end : 0;
  }

  /// PERF_SAMPLE_IDENTIFIER or PERF_SAMPLE_ID, whichever the event's records can be known by.
  uint64_t id_field() const {
    return attr_->sample_type & PERF_SAMPLE_IDENTIFIER ? PERF_SAMPLE_IDENTIFIER : PERF_SAMPLE_ID;
  }

  /// The fields that lie at the same offset in every sample.
  const Sample& fixed_fields() const { return fixed_; }
  /// Finds the rest in a copy of `fixed_fields()`, and returns whether they all fit.
  bool locate_fields(Sample& sample, Bytes record) const;

 private:
  Attr attr_;
  Sample fixed_;
  std::array<uint32_t, sample_field_order.size()> moving_fields_{};  // ends with 0
  std::array<uint8_t, 17> from_end_{};
  size_t trailer_size_ = 0;
  std::optional<Tracepoint> tracepoint_;
};

}  // namespace libprof::inline v1
