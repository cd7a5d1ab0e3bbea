#pragma once

#include <linux/perf_event.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <optional>
#include <span>
#include <string_view>

#include <libprof/export.hpp>

// Everything here is a view into a record's bytes, and lasts as long as the Record does. Nothing
// here allocates or throws, and any thread may read it.

namespace libprof::inline v1 {

/// An array inside a record, whose bytes need not be aligned. Elements are read by value.
template <class T>
class PackedSpan {
 public:
  class Iterator {
   public:
    using iterator_category = std::input_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = T;

    Iterator() = default;
    explicit Iterator(const std::byte* at) noexcept : at_(at) {}
    T operator*() const noexcept {
      T value;
      std::memcpy(&value, at_, sizeof value);
      return value;
    }
    Iterator& operator++() noexcept { return *this = Iterator{at_ + sizeof(T)}; }
    Iterator operator++(int) noexcept { return Iterator{(++*this).at_ - sizeof(T)}; }
    bool operator==(const Iterator&) const = default;

   private:
    const std::byte* at_ = nullptr;
  };
  using value_type = T;
  using const_iterator = Iterator;

  PackedSpan() = default;
  explicit PackedSpan(std::span<const std::byte> bytes) noexcept
      : bytes_(bytes.first(bytes.size() - bytes.size() % sizeof(T))) {}

  size_t size() const noexcept { return bytes_.size() / sizeof(T); }
  bool empty() const noexcept { return bytes_.empty(); }
  T operator[](size_t index) const noexcept { return *Iterator{&bytes_[index * sizeof(T)]}; }
  Iterator begin() const noexcept { return Iterator{bytes_.data()}; }
  Iterator end() const noexcept { return Iterator{bytes_.data() + bytes_.size()}; }
  std::span<const std::byte> bytes() const noexcept { return bytes_; }

 private:
  std::span<const std::byte> bytes_;
};

/// What `read` gives for an event or its group, as a sample or a READ record carries it.
class LIBPROF_API ReadValues {
 public:
  struct Value {
    uint64_t count = 0;
    std::optional<uint64_t> id;
    std::optional<uint64_t> lost;
  };

  /// The values at the start of `bytes`, or nothing if they do not fit there.
  static std::optional<ReadValues> decode(std::span<const std::byte> bytes,
                                          uint64_t read_format) noexcept;

  size_t size() const noexcept { return size_; }
  Value operator[](size_t index) const noexcept;
  std::optional<uint64_t> time_enabled() const noexcept;
  std::optional<uint64_t> time_running() const noexcept;
  std::span<const std::byte> bytes() const noexcept { return words_.bytes(); }

 private:
  PackedSpan<uint64_t> words_;
  uint64_t format_ = 0;
  size_t size_ = 0;
};

/// One taken branch.
struct Branch {
  uint64_t from;
  uint64_t to;
  /// The bit fields of `perf_branch_entry`.
  uint64_t flags;

  bool mispredicted() const noexcept { return flags & 1; }
  bool predicted() const noexcept { return flags >> 1 & 1; }
  bool in_transaction() const noexcept { return flags >> 2 & 1; }
  bool aborted() const noexcept { return flags >> 3 & 1; }
  /// Since the branch before; 0 if the hardware does not say.
  unsigned cycles() const noexcept { return flags >> 4 & 0xffff; }
  /// PERF_BR_*
  unsigned type() const noexcept { return flags >> 20 & 0xf; }
  /// PERF_BR_SPEC_*
  unsigned speculation() const noexcept { return flags >> 24 & 3; }
  /// PERF_BR_NEW_*, if `type` is PERF_BR_EXTEND_ABI.
  unsigned extended_type() const noexcept { return flags >> 26 & 0xf; }
  /// PERF_BR_PRIV_*
  unsigned privilege() const noexcept { return flags >> 30 & 7; }
};

/// The last branches before a sample.
struct BranchStack {
  /// The newest first.
  PackedSpan<Branch> branches;
  std::optional<uint64_t> hardware_index;
  /// One word per branch, or none.
  PackedSpan<uint64_t> counters;
};

/// Some of a CPU's registers at a sample.
struct Registers {
  /// PERF_SAMPLE_REGS_ABI_*. It is NONE, without values, for a thread that has no user context.
  uint64_t abi = 0;
  /// Bit N says that register N of the architecture's <asm/perf_regs.h> is in `values`.
  uint64_t mask = 0;
  PackedSpan<uint64_t> values;

  std::optional<uint64_t> get(unsigned number) const noexcept {
    if (number >= 64 || !(mask >> number & 1)) return std::nullopt;
    return values[std::popcount(mask & ((uint64_t{1} << number) - 1))];
  }
};

/// The copy of a thread's stack that a sample carries.
struct UserStack {
  /// From the stack pointer up: only what the kernel could copy.
  std::span<const std::byte> bytes;
  /// The room that the kernel had. If `bytes` fills it, the stack may go on.
  size_t capacity = 0;
};

/// The parts of PERF_SAMPLE_WEIGHT_STRUCT. On Intel these are the latencies of the memory access,
/// of the instruction and of its retirement.
struct WeightParts {
  uint32_t first;
  uint16_t second;
  uint16_t third;
};

/// One field of a tracepoint's payload: an integer, a string or an array of integers.
class PayloadValue {
 public:
  enum class Kind : uint8_t { integer, string, array };

  /// `element_size` is 1, 2, 4 or 8. `bit_width` is as in PayloadField.
  PayloadValue(Kind kind, std::span<const std::byte> bytes, uint8_t element_size, bool is_signed,
               uint8_t bit_width = 0) noexcept
      : bytes_(bytes),
        kind_(kind),
        element_size_(element_size),
        is_signed_(is_signed),
        unused_bits_(static_cast<uint8_t>((64 - bit_width) & 63)) {}

  Kind kind() const noexcept { return kind_; }
  bool is_signed() const noexcept { return is_signed_; }
  /// Cast it to uint64_t unless it `is_signed`. Of an array, the first element.
  int64_t integer() const noexcept { return (*this)[0]; }
  /// Untrusted text: the bytes before the first NUL.
  std::string_view string() const noexcept {
    const std::string_view text{reinterpret_cast<const char*>(bytes_.data()), bytes_.size()};
    return text.substr(0, text.find('\0'));
  }
  /// The number of elements; 1 for an integer.
  size_t size() const noexcept { return bytes_.size() >> std::countr_zero(element_size_); }
  /// An element, or 0 past the end.
  int64_t operator[](size_t index) const noexcept {
    if (index >= size()) return 0;
    return whole_element(index) << unused_bits_ >> unused_bits_;
  }
  std::span<const std::byte> bytes() const noexcept { return bytes_; }

 private:
  int64_t whole_element(size_t index) const noexcept {
    if (element_size_ == 8) return PackedSpan<int64_t>{bytes_}[index];
    if (element_size_ == 4) return element<int32_t, uint32_t>(index);
    return element_size_ == 2 ? element<int16_t, uint16_t>(index) : element<int8_t, uint8_t>(index);
  }
  template <class Signed, class Unsigned>
  int64_t element(size_t index) const noexcept {
    const Unsigned value = PackedSpan<Unsigned>{bytes_}[index];
    return is_signed_ ? int64_t{static_cast<Signed>(value)} : int64_t{value};
  }

  std::span<const std::byte> bytes_;
  Kind kind_;
  uint8_t element_size_;
  bool is_signed_;
  uint8_t unused_bits_;
};

class RecordLayout;

/// The fields of a PERF_RECORD_SAMPLE, whose bounds are already checked. A field that the event did
/// not ask for is `std::nullopt`.
class LIBPROF_API Sample {
 public:
  /// Without any field.
  Sample() = default;

  std::optional<uint64_t> ip() const noexcept { return get(PERF_SAMPLE_IP); }
  std::optional<int32_t> pid() const noexcept { return get<int32_t>(PERF_SAMPLE_TID); }
  std::optional<int32_t> tid() const noexcept { return get<int32_t>(PERF_SAMPLE_TID, 4); }
  /// In nanoseconds.
  std::optional<uint64_t> time() const noexcept { return get(PERF_SAMPLE_TIME); }
  /// The data address.
  std::optional<uint64_t> address() const noexcept { return get(PERF_SAMPLE_ADDR); }
  std::optional<uint64_t> id() const noexcept {
    return get(offset_of(PERF_SAMPLE_ID) ? PERF_SAMPLE_ID : PERF_SAMPLE_IDENTIFIER);
  }
  std::optional<uint64_t> stream_id() const noexcept { return get(PERF_SAMPLE_STREAM_ID); }
  std::optional<uint32_t> cpu() const noexcept { return get<uint32_t>(PERF_SAMPLE_CPU); }
  /// Absent for most events with a fixed period, which is in their attr.
  std::optional<uint64_t> period() const noexcept { return get(PERF_SAMPLE_PERIOD); }
  std::optional<ReadValues> values() const noexcept;
  /// The innermost address first, with the kernel's PERF_CONTEXT_* markers among them.
  std::optional<PackedSpan<uint64_t>> call_chain() const noexcept;
  /// A tracepoint's payload, with the kernel's padding.
  std::optional<std::span<const std::byte>> raw() const noexcept;
  /// A field of that payload. Nothing if the event is no tracepoint or probe, has no such field,
  /// or came without its format. `PayloadField::read` spares the search for the name.
  std::optional<PayloadValue> field(std::string_view name) const noexcept;
  std::optional<BranchStack> branch_stack() const noexcept;
  std::optional<Registers> user_registers() const noexcept;
  std::optional<UserStack> user_stack() const noexcept;
  /// PERF_SAMPLE_WEIGHT, or the first part of PERF_SAMPLE_WEIGHT_STRUCT.
  std::optional<uint64_t> weight() const noexcept {
    if (const auto parts = weight_parts()) return parts->first;
    return get(PERF_SAMPLE_WEIGHT);
  }
  std::optional<WeightParts> weight_parts() const noexcept { return get<WeightParts>(1U << 24); }
  /// The bits of `perf_mem_data_src`.
  std::optional<uint64_t> data_source() const noexcept { return get(PERF_SAMPLE_DATA_SRC); }
  std::optional<uint64_t> transaction() const noexcept { return get(PERF_SAMPLE_TRANSACTION); }
  std::optional<Registers> interrupt_registers() const noexcept;
  std::optional<uint64_t> physical_address() const noexcept { return get(1U << 19); }
  std::optional<std::span<const std::byte>> aux() const noexcept;
  std::optional<uint64_t> cgroup_id() const noexcept { return get(1U << 21); }
  std::optional<uint64_t> data_page_size() const noexcept { return get(1U << 22); }
  std::optional<uint64_t> code_page_size() const noexcept { return get(1U << 23); }

  /// One PERF_SAMPLE_* field as it is stored, with its counts and sizes. Empty if it is absent.
  std::span<const std::byte> bytes_of(uint64_t field) const noexcept;

 private:
  friend class Record;
  friend class RecordLayout;

  size_t offset_of(uint64_t field) const noexcept { return offsets_[std::countr_zero(field)]; }

  template <class T = uint64_t>
  std::optional<T> get(uint64_t field, size_t within = 0) const noexcept {
    const size_t offset = offset_of(field);
    if (offset == 0) return std::nullopt;
    T value;
    std::memcpy(&value, record_ + offset + within, sizeof value);
    return value;
  }

  std::span<const std::byte> from(uint64_t field) const noexcept;

  const std::byte* record_ = nullptr;
  const RecordLayout* layout_ = nullptr;
  uint16_t end_ = 0;
  uint16_t offsets_[39] = {};  // by the field's bit; 0 if it is absent
};

}  // namespace libprof::inline v1
