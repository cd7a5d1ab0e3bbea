#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace libprof::inline v1 {

inline constexpr size_t max_table_size = size_t{64} << 20;

/// A value in a vendor's table. Tables write numbers now with quotes and now without, so every
/// scalar is kept as text; null is empty.
struct TableValue {
  enum class Kind { scalar, array, object };

  Kind kind = Kind::scalar;
  std::string key;  // in the object that holds it
  std::string text;
  std::vector<TableValue> children;

  /// An empty scalar if the object has no such member.
  const TableValue& operator[](std::string_view member) const;
};

/// Throws, naming the file and the place, if it is no JSON or passes the limits.
TableValue read_json_table(const std::string& path);

}  // namespace libprof::inline v1
