#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <libprof/types.hpp>

namespace libprof::inline v1 {

template <class Integer>
void append_number(std::string& out, Integer value, int base = 10) {
  char digits[24];
  out.append(digits, std::to_chars(digits, digits + sizeof digits, value, base).ptr - digits);
}
inline void append_hex(std::string& out, uint64_t value) {
  append_number(value ? out += "0x" : out, value, 16);
}
inline void append_octal(std::string& out, uint64_t value) {
  append_number(value ? out += '0' : out, value, 8);
}

/// The names of an integer's values: one choice for the bits of `choice_mask`, and flags for the
/// rest.
struct ValueNames {
  struct Constant {
    uint64_t value;
    std::string name;
  };

  uint64_t choice_mask = 0;
  std::vector<Constant> choices;
  /// A flag of several bits comes before the flags that it contains. A flag of value 0 is the name
  /// for no flags at all.
  std::vector<Constant> flags;
  bool rest_in_octal = false;

  /// Such as "WRONLY|CREAT|0x40000000", for an integer of `size` bytes.
  void append(std::string& out, uint64_t value, size_t size = 8) const;
};

/// What BTF cannot know, since macros leave no trace in it. The names lack their prefixes.
class Vocabulary {
 public:
  /// The kernel's enums add to it.
  explicit Vocabulary(const std::optional<Types>& kernel);

  const ValueNames& at(std::string_view key) const { return names_.at(key); }

 private:
  std::unordered_map<std::string_view, ValueNames> names_;
};

}  // namespace libprof::inline v1
