#pragma once

#include <vector>

#include <libprof/tracepoint.hpp>

#include "libprof/base/cursor.hpp"
#include "libprof/base/lazy.hpp"
#include "libprof/base/state_access.hpp"

namespace libprof::inline v1 {

class PayloadPrinter;

constexpr size_t most_format_size = size_t{256} << 10;

/// The kernel fetches a probe's bitfields as unsigned. So a signed one is followed by a field named
/// MARKERBITS_NUMBER, which reaches every reader of the format. Parsing applies and hides it.
constexpr std::string_view sign_marker = "__signed";

/// The constant strings of a kernel that payloads point to: tracefs's `printk_formats`.
class KernelStrings {
 public:
  explicit KernelStrings(std::string text) : text_(std::move(text)) {}

  const std::string& text() const { return text_; }
  std::optional<std::string_view> at(uint64_t address) const;

 private:
  std::string text_;
  Lazy<std::vector<std::pair<uint64_t, std::string_view>>> index_;
};

struct Tracepoint::State {
  std::string system;
  std::string name;
  uint64_t id = 0;
  std::string format;
  std::vector<PayloadField> fields;
  /// What follows "print fmt:" in `format`, without sign markers.
  std::string print_format;
  /// May be null.
  std::shared_ptr<const KernelStrings> strings;
  Lazy<std::shared_ptr<const PayloadPrinter>> printer;
};

/// Throws as Tracepoint::parse does.
Tracepoint parse_tracepoint(std::string_view system, std::string_view format,
                            std::shared_ptr<const KernelStrings> strings);

inline bool is_common(const PayloadField& field) { return field.name.starts_with("common_"); }
/// Whether its value is an address, and so reads best in hexadecimal.
bool holds_address(const PayloadField& field);
/// "a, b, c", without the common ones.
std::string field_names(const Tracepoint& tracepoint);

/// What is known of the integer types that the kernel's formats name.
struct IntegerType {
  uint8_t size = 8;
  bool is_signed = false;
};
std::optional<IntegerType> integer_type(std::string_view name);

/// A value as "name=value" shows it, safe to print.
void append_value_text(std::string& out, const PayloadField& field, const PayloadValue& value);

}  // namespace libprof::inline v1
