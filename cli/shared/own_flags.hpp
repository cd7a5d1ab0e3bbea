#pragma once

// Flags that perf lacks, and that mean the same in several tools.

#include <string>
#include <vector>

#include "cli/shared/options.hpp"

namespace libprof::cli {

/// --json, for one object on each line. `what` is such as "sample".
inline void add_json_flag(Options& options, bool& json, const std::string& what) {
  options.flag("json,j", "Print a line of JSON for each " + what + ".", json);
}

/// The same without -j, for a tool that samples: there perf's -j is --branch-filter.
inline void add_long_json_flag(Options& options, bool& json, const std::string& what) {
  options.flag("json", "Print a line of JSON for each " + what + ".", json);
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

/// --weight, for ProfileOptions::weight.
inline void add_weight_flag(Options& options, std::string& weight) {
  options.value(
      "weight", "FIELD[/UNIT]",
      "Weigh each sample by this field of its tracepoint or probe, such as count/bytes, or "
      "by its weight, ins_lat, p_stage_cyc, data_page_size or code_page_size.",
      [&weight](const std::string& text) {
        if (to_filled_list(text).size() != 1) refuse_value("name one field");
        weight = text;
      });
}

/// --no-merge, for a hybrid CPU's samples.
inline void add_no_merge_flag(Options& options, bool& merge_cores) {
  options.flag("no-merge", "On a hybrid CPU, keep an event for each kind of core.", merge_cores,
               false);
}

/// --split-by, for SaveOptions::root_tags.
inline void add_split_flag(Options& options, std::vector<std::string>& root_tags) {
  options.value("split-by", "TAG,...",
                "In .svg, .folded and .json, put the stacks below a frame for each value of these "
                "tags, such as core on a hybrid CPU. The default is label.",
                [&root_tags](const std::string& list) {
                  root_tags = to_filled_list(list);
                  for (std::string& tag : root_tags)
                    if (tag.starts_with("tag.")) tag.erase(0, 4);
                });
}

/// --no-source and --no-data-types, of the HTML page.
inline void add_page_flags(Options& options, bool& source, bool& data_types) {
  options.flag("no-source", "Quote no source code in the page.", source, false);
  options.flag("no-data-types", "Leave the data types, which take time to find, out of the page.",
               data_types, false);
}

}  // namespace libprof::cli
