#include "cli/shared/help.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace libprof::cli {
namespace {

constexpr size_t help_width = 100;
constexpr size_t help_column = 32;

/// Breaks text that starts at column `indent` into lines that do too.
std::string wrap(std::string_view text, size_t indent) {
  std::string out;
  while (!text.empty()) {
    size_t end = std::min(text.find('\n'), text.size());
    if (const size_t space = text.rfind(' ', help_width - indent);
        end > help_width - indent && space != text.npos)
      end = space;
    if (!out.empty() && end != 0) out.append(indent, ' ');
    out.append(text.substr(0, end)) += '\n';
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return out;
}

}  // namespace

std::string synopsis(const Option& option) {
  std::string text;
  if (option.short_name) text = {'-', option.short_name};
  if (!option.long_name.empty()) text += (text.empty() ? "--" : ", --") + option.long_name;
  switch (option.value) {
    case Option::Value::none:
      return text;
    case Option::Value::required:
      return fmt::format("{} {}", text, option.placeholder);
    case Option::Value::attached:
      return fmt::format("{}[={}]", text, option.placeholder);
    case Option::Value::next_if_any:
      return fmt::format("{} [{}]", text, option.placeholder);
  }
  return text;
}

std::string help_text(const Manual& manual, const std::vector<Option>& options) {
  std::string out = fmt::format("{}: {}\n\n", manual.tool, manual.summary);
  for (const std::string& usage : manual.usage)
    out += fmt::format("{:>6} {} {}\n",
                       &usage == manual.usage.data() ? "usage:" : "or:", manual.tool, usage);
  if (!manual.description.empty()) out += "\n" + wrap(manual.description, 0);
  if (!manual.commands.empty()) out += "\nCommands, each with a --help of its own:\n";
  for (const auto& [name, effect] : manual.commands)
    out += fmt::format("  {:{}}{}", name, help_column - 2, wrap(effect, help_column));
  out += "\nFlags:\n";
  for (const Option& option : options) {
    if (option.help.empty()) continue;
    const std::string left = (option.short_name ? "  " : "      ") + synopsis(option);
    const bool fits = left.size() + 2 <= help_column;
    if (!fits) out += left + "\n";
    out += fmt::format("{:{}}{}", fits ? left : "", help_column, wrap(option.help, help_column));
  }
  out += "\nExamples:\n";
  for (const auto& [command, effect] : manual.examples)
    out += fmt::format("  {}\n      {}", command, wrap(effect, 6));
  return out;
}

std::string flag_list(const Manual& /*manual*/, const std::vector<Option>& options) {
  std::string out;
  for (const Option& option : options)
    if (!option.help.empty() && !option.long_name.empty()) out += "--" + option.long_name + " ";
  out.back() = '\n';
  return out;
}

}  // namespace libprof::cli
