#pragma once

// The values of flags, from text. Each throws libprof::Error for text that is no such value.

#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <libprof/cpu_list.hpp>

namespace libprof::cli {

/// Throws the reason why a flag's value is refused.
[[noreturn]] void refuse_value(const std::string& reason);

int64_t to_integer(std::string_view text, int64_t least, int64_t most);

/// A number of bytes with a unit, B, K, M or G, in either case.
uint64_t to_size(const std::string& text);
/// The same, or a number of pages.
uint64_t to_ring_size(const std::string& text);

/// The one of `choices`, such as "att|intel", that the text is in either case.
std::string to_choice(const std::string& text, std::string choices);

/// The trimmed items of a comma-separated list, without the empty ones.
std::vector<std::string> to_list(std::string_view text);
/// The same, unless there is none.
std::vector<std::string> to_filled_list(std::string_view text);
/// Adds to a list that the library splits itself, such as one of events.
void append_list(std::string& list, const std::string& text);

std::string joined(const std::vector<std::string>& words, std::string_view separator);
std::string lower_case(const std::string& text);

inline void assign(std::string& target, const std::string& text) { target = text; }
inline void assign(CpuList& target, const std::string& text) { target = CpuList::parse(text); }
void assign(double& target, const std::string& text);

template <std::integral Integer>
void assign(Integer& target, const std::string& text) {
  using Limits = std::numeric_limits<Integer>;
  constexpr int64_t most = sizeof(Integer) < 8 ? static_cast<int64_t>(Limits::max()) : INT64_MAX;
  target = static_cast<Integer>(to_integer(text, Limits::min(), most));
}

template <class T>
void assign(std::optional<T>& target, const std::string& text) {
  assign(target.emplace(), text);
}

/// A comma-separated list, to which a repeated flag adds.
template <class T>
void assign(std::vector<T>& target, const std::string& text) {
  for (const std::string& item : to_filled_list(text)) assign(target.emplace_back(), item);
}

template <class T>
concept Assignable = requires(T& target, const std::string& text) { cli::assign(target, text); };

}  // namespace libprof::cli
