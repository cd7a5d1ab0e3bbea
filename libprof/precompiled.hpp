#ifndef LIBPROF_PRECOMPILED_HPP  // GCC refuses #pragma once in the file that it compiles
#define LIBPROF_PRECOMPILED_HPP

// What nearly every unit of the library and the tools includes, parsed once for all of them.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <cmath>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <ostream>
#include <set>
#include <span>
#include <string>
#include <system_error>
#include <thread>
#include <unordered_map>
#include <variant>
#include <vector>

#endif
