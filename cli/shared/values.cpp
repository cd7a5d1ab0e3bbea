#include "cli/shared/values.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/join.hpp>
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

uint64_t to_size(const std::string& text) {
  const size_t unit = text.empty() ? std::string::npos
                                   : std::string_view{"BKMG"}.find(static_cast<char>(
                                         std::toupper(static_cast<unsigned char>(text.back()))));
  if (unit == std::string::npos)
    refuse_value(fmt::format("'{}' is not a size such as 64M; end it with B, K, M or G", text));
  return to_integer(text.substr(0, text.size() - 1), 1, INT64_MAX >> (10 * unit)) << (10 * unit);
}

uint64_t to_ring_size(const std::string& text) {
  const bool pages = !text.empty() && text.back() >= '0' && text.back() <= '9';
  return pages ? to_integer(text, 1, INT32_MAX) * getpagesize() : to_size(text);
}

std::string to_choice(const std::string& text, std::string choices) {
  std::replace(choices.begin(), choices.end(), '|', ',');
  const std::vector<std::string> known = to_list(choices);
  std::string chosen = lower_case(boost::trim_copy(text));
  if (std::find(known.begin(), known.end(), chosen) == known.end())
    refuse_value(fmt::format("'{}' is neither {}", text, joined(known, " nor ")));
  return chosen;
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

std::vector<std::string> to_filled_list(std::string_view text) {
  std::vector<std::string> items = to_list(text);
  if (items.empty()) refuse_value("the list is empty");
  return items;
}

void append_list(std::string& list, const std::string& text) {
  to_filled_list(text);
  list += (list.empty() ? "" : ",") + text;
}

std::string joined(const std::vector<std::string>& words, std::string_view separator) {
  return boost::join(words, std::string{separator});
}

std::string lower_case(const std::string& text) { return boost::to_lower_copy(text); }

void assign(double& target, const std::string& text) {
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, target);
  if (error != std::errc{} || end != last || !std::isfinite(target))
    refuse_value(fmt::format("'{}' is not a number such as 0.5", text));
}

}  // namespace libprof::cli
