#pragma once

// The shape of a probe's description, before any name in it is looked up.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace libprof::inline v1 {

/// "[NAME=]EXPRESSION[:TYPE][@user]"
struct ArgumentRequest {
  std::string name;
  std::string expression;
  std::string type;
  bool in_user_memory = false;
};

/// "[[GROUP:]EVENT=]POINT [ARGUMENT...]"
struct ProbeRequest {
  std::string group;
  std::string event;
  /// As it was written.
  std::string point;
  /// "[PROVIDER:]NAME", if the point is a marker.
  std::string marker;
  /// Empty if the point is a line of a file.
  std::string function;
  std::string file;
  /// From the function's first line, if there is a function.
  std::optional<uint32_t> line;
  /// The lines that look like this, whatever their spaces.
  std::string line_pattern;
  std::optional<uint64_t> offset;
  bool at_return = false;
  std::vector<ArgumentRequest> arguments;
};

/// Throws, with a caret, if it is malformed.
ProbeRequest parse_probe_request(std::string_view text);

bool is_identifier_char(char c);
/// Whether the kernel takes it as the name of a group, an event or a field.
bool is_probe_name(std::string_view name);
/// Any text as such a name of at most `most` characters. Texts that are cut stay apart.
std::string to_probe_name(std::string_view text, size_t most);

/// The kernel's limits.
constexpr size_t longest_event_name = 63;
constexpr size_t longest_field_name = 32;

}  // namespace libprof::inline v1
