#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <libprof/export.hpp>
#include <libprof/sample.hpp>

namespace libprof::inline v1 {

/// Where a tracepoint's payloads have one of their fields. A plain value.
struct LIBPROF_API PayloadField {
  enum class Storage : uint8_t {
    fixed,     ///< `size` bytes at `offset` or, if `size` is 0, all from there on
    dynamic,   ///< `__data_loc`: the word at `offset` has its place and length
    relative,  ///< `__rel_loc`: the same, counted from that word's end
  };

  std::string name;
  /// As the kernel declares it, such as "pid_t" or "char[16]".
  std::string type;
  PayloadValue::Kind kind = PayloadValue::Kind::integer;
  Storage storage = Storage::fixed;
  uint32_t offset = 0;
  uint32_t size = 0;
  /// 1, 2, 4 or 8.
  uint8_t element_size = 1;
  bool is_signed = false;
  /// Of a signed integer that has only the low bits of its bytes, as a bitfield does; otherwise 0.
  uint8_t bit_width = 0;

  /// Its value in `Sample::raw`. Nothing if the payload is too short for it.
  std::optional<PayloadValue> read(std::span<const std::byte> payload) const noexcept;
};

/// The format of a tracepoint or a probe. An immutable value that is cheap to copy; any thread may
/// read it, and what it returns lasts as long as any copy does. Its strings are untrusted text.
class LIBPROF_API Tracepoint {
 public:
  /// Gives "function+0x10" for an address of the kernel, or an empty string.
  using AddressNamer = std::function<std::string(uint64_t)>;

  /// From the text of a tracefs file `format`. Throws if that is malformed or above 256 KiB.
  /// `Event::tracepoint` and `RecordedEvent::tracepoint` give those of a kernel and a recording.
  static Tracepoint parse(std::string_view system, std::string_view format);

  const std::string& system() const noexcept;
  const std::string& name() const noexcept;
  /// The `config` of its attr.
  uint64_t id() const noexcept;
  /// The text that it was made from.
  const std::string& format() const noexcept;

  /// First those that every tracepoint has, whose names start with "common_".
  std::span<const PayloadField> fields() const noexcept;
  /// Null if there is none.
  const PayloadField* find_field(std::string_view name) const noexcept;

  /// A payload as perf prints it, in one line that is safe to print. Any bytes will do. Where the
  /// format calls code of the kernel's, the fields are listed as "name=value".
  std::string to_string(std::span<const std::byte> payload, const AddressNamer& namer = {}) const;

  struct State;

 private:
  friend struct StateAccess;
  explicit Tracepoint(std::shared_ptr<const State> state) noexcept : state_(std::move(state)) {}
  std::shared_ptr<const State> state_;
};

}  // namespace libprof::inline v1
