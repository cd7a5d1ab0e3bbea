#pragma once

#include <libprof/counts.hpp>

#include "libprof/base/table.hpp"

namespace libprof::inline v1 {

/// A table for programs, as CSV or JSON.
inline TableWriter table_of_keys(std::initializer_list<const char*> keys,
                                 const CountsStyle& style) {
  std::vector<TableWriter::Column> columns;
  for (const char* key : keys) columns.push_back({key});
  const bool is_json = style.format == CountsStyle::Format::json;
  return {std::move(columns),
          {.format = is_json ? TableStyle::Format::json : TableStyle::Format::csv,
           .separator = style.separator,
           .json = spaced_json}};
}

}  // namespace libprof::inline v1
