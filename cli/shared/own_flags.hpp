#pragma once

// Flags that perf lacks, and that mean the same in several tools.

#include <string>

#include "cli/shared/options.hpp"

namespace libprof::cli {

/// --json, for one object on each line. `what` is such as "sample".
inline void add_json_flag(Options& options, bool& json, const std::string& what) {
  options.flag("json,j", "Print a line of JSON for each " + what + ".", json);
}

/// --cache-lines, of a type's layout.
template <class Size>
void add_cache_line_flag(Options& options, Size& size) {
  options.add("cache-lines", Option::Value::attached, "BYTES",
              "Mark a type's cache lines, of 64 bytes or of this size. With 0, mark none.",
              [&size](const auto& text) { size = to_integer(text.value_or("64"), 0, 65536); });
}

/// --expand, of a type's layout.
inline void add_expand_flag(Options& options, bool& expand) {
  options.flag("expand,E", "Show the members of every member and base class.", expand);
}

/// --no-source and --no-data-types, of the HTML page.
inline void add_page_flags(Options& options, bool& source, bool& data_types) {
  options.flag("no-source", "Quote no source code in the page.", source, false);
  options.flag("no-data-types", "Leave the data types, which take time to find, out of the page.",
               data_types, false);
}

}  // namespace libprof::cli
