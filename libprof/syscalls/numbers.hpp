#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libprof/syscalls/bpf/protocol.h"

namespace libprof::inline v1 {

std::string_view abi_name(unsigned abi);

/// By `trace_slot`. Empty for a number without a name.
std::vector<std::string_view> call_names();

/// By `trace_slot`, which calls `TracerOptions::calls` asks for. Throws if an item names none.
std::vector<bool> select_calls(std::span<const std::string> lists,
                               std::span<const std::string_view> names);

/// Such as "ENOENT", also for the kernel's own errors; or else the number.
std::string error_name(int error);

}  // namespace libprof::inline v1
