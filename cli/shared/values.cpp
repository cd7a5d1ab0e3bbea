#include "cli/shared/values.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include <boost/algorithm/string/trim.hpp>

#include <libprof/error.hpp>

namespace libprof::cli {

void refuse_value(const std::string& reason) { throw Error(std::errc::invalid_argument, reason); }

int64_t to_integer(std::string_view text, int64_t least, int64_t most) {
  int64_t value = 0;
  const char* last = text.data() + text.size();
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  const auto [end, error] =
      std::from_chars(text.data() + (hex ? 2 : 0), last, value, hex ? 16 : 10);
  if (error == std::errc::invalid_argument || end != last)
    refuse_value(fmt::format("'{}' is not a whole number", text));
  if (error != std::errc{} || value < least || value > most)
    refuse_value(fmt::format("{} is not between {} and {}", text, least, most));
  return value;
}

std::vector<std::string> to_list(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) {
    const size_t end = std::min(text.find(','), text.size());
    std::string item = boost::trim_copy(std::string{text.substr(0, end)});
    if (!item.empty()) items.push_back(std::move(item));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return items;
}

void assign(double& target, const std::string& text) {
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, target);
  if (error != std::errc{} || end != last || !std::isfinite(target))
    refuse_value(fmt::format("'{}' is not a number such as 0.5", text));
}

}  // namespace libprof::cli
