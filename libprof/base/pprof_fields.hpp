#pragma once

// The numbers of the fields of profile.proto in pprof's sources, for its reader and its writer.

#include <cstdint>
#include <string_view>

namespace libprof::inline v1 {
namespace proto {

using Tag = uint32_t;
enum class Profile : Tag {
  sample_type = 1,
  sample,
  mapping,
  location,
  function,
  string_table,
  time_nanos = 9,
  duration_nanos,
  period_type,
  period,
  comment,
  default_sample_type,
};
enum class ValueType : Tag { type = 1, unit };
enum class Sample : Tag { location_id = 1, value, label };
enum class Label : Tag { key = 1, str, num, num_unit };
enum class Mapping : Tag {
  id = 1,
  memory_start,
  memory_limit,
  file_offset,
  filename,
  build_id,
  has_functions,
  has_filenames,
  has_line_numbers,
  has_inline_frames,
};
enum class Location : Tag { id = 1, mapping_id, address, line };
enum class Line : Tag { function_id = 1, line };
enum class Function : Tag { id = 1, name, system_name, filename };

/// The format has no warnings, so libprof keeps its own in comments that start so.
constexpr std::string_view warning_prefix = "warning: ";

}  // namespace proto
}  // namespace libprof::inline v1
