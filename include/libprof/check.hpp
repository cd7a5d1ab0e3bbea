#pragma once

#include <string>
#include <vector>

#include <libprof/export.hpp>

namespace libprof::inline v1 {

/// One thing that this user may or may not be able to do on this machine. A plain value.
struct MachineCheck {
  /// Stable, such as "hardware-events"; docs/permissions.md lists them.
  std::string id;
  std::string title;
  bool works = false;
  /// What was found, or why it does not work.
  std::string detail;
  /// What would make it work. Empty if it does.
  std::string remedy;
};

/// What this user can do on this machine, found out by trying. It enables no event on another task
/// and leaves nothing behind, takes about a tenth of a second, and does not throw for what it
/// finds. Any thread may call it.
LIBPROF_API std::vector<MachineCheck> check_machine();

/// A check as one JSON object on one line, with the members' names as keys.
LIBPROF_API std::string to_json(const MachineCheck& check);

}  // namespace libprof::inline v1
