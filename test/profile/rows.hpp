#pragma once

#include <libprof/profile.hpp>

#include "libprof/base/format.hpp"

namespace libprof::test {

/// "KEYS SELF/TOTAL" for each row.
inline std::vector<std::string> rows_of(const ProfileTable& table) {
  std::vector<std::string> rows;
  for (const ProfileTable::Row& row : table.rows()) {
    std::string& text = rows.emplace_back();
    for (const ProfileTable::Key& key : row.keys) str_append(text, "{} ", key.text);
    str_append(text, "{}/{}", row.self[0].period, row.total[0].period);
  }
  return rows;
}

}  // namespace libprof::test
