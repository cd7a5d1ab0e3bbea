#ifndef LIBPROF_TEST_PRECOMPILED_HPP  // GCC refuses #pragma once in the file that it compiles
#define LIBPROF_TEST_PRECOMPILED_HPP

// Half of a test program's compile goes to these, so they are compiled once for all.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <regex>
#include <set>
#include <span>
#include <thread>
#include <unordered_map>
#include <variant>

#endif
