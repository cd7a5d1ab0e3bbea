#include "cli/shared/options.hpp"

#include <algorithm>
#include <cctype>
#include <climits>
#include <iostream>

#include <boost/program_options.hpp>

#include <libprof/error.hpp>

#include "cli/shared/help.hpp"
#include "cli/shared/perf_gaps.hpp"
#include "cli/shared/tool.hpp"

namespace libprof::cli {
namespace {

namespace po = boost::program_options;
using Words = std::vector<std::string>;

// Ends the list that Boost gets. Boost also shows a style parser each flag's value alone, to ask
// whether it is a flag; this word, which no command line can hold, tells the two calls apart.
constexpr std::string_view end_of_words{"\0", 1};

bool is_flag(const std::string& word) { return word.size() > 1 && word[0] == '-'; }

std::string short_spelling(const Option& option) { return {'-', option.short_name}; }

std::string key_of(const Option& option) {
  return option.long_name.empty() ? short_spelling(option) : option.long_name;
}

void take_letter(std::vector<Option>& options, Option& taker, char letter) {
  for (Option& option : options)
    if (option.short_name == letter) option.short_name = 0;
  taker.short_name = letter;
}

po::options_description describe(const std::vector<Option>& options) {
  po::options_description description;
  for (const Option& option : options) {
    std::string names = option.long_name;
    if (option.short_name) names += {',', option.short_name};
    if (option.value == Option::Value::none)
      description.add_options()(names.c_str(), "");
    else if (option.value == Option::Value::required)
      description.add_options()(names.c_str(), po::value<std::string>(), "");
    else
      description.add_options()(names.c_str(), po::value<std::string>()->implicit_value(""), "");
  }
  return description;
}

/// What perf's command lines have and Boost's styles lack: the first operand ends the flags, and
/// some optional values may stand apart.
std::vector<po::option> parse_perf_style(const std::vector<Option>& options, Words& words) {
  if (words.back() != end_of_words) return {};
  if (!is_flag(words[0]) || words[0] == "--") {
    po::option operands{"", Words(words.begin() + (words[0] == "--"), words.end() - 1)};
    operands.position_key = INT_MAX;
    words.clear();
    return {operands};
  }
  for (const Option& option : options) {
    if (option.value != Option::Value::next_if_any || is_flag(words[1]) || words[1] == end_of_words)
      continue;
    if (words[0] != "--" + option.long_name && words[0] != short_spelling(option)) continue;
    const po::option parsed{key_of(option), {words[1]}};
    words.erase(words.begin(), words.begin() + 2);
    return {parsed};
  }
  return {};
}

}  // namespace

void Options::add(std::string_view names, Option::Value value, std::string placeholder,
                  std::string help, std::function<void(const std::optional<std::string>&)> apply) {
  const size_t comma = names.find(',');
  options_.push_back({.long_name = std::string{names.substr(0, comma)},
                      .value = value,
                      .placeholder = std::move(placeholder),
                      .help = std::move(help),
                      .apply = std::move(apply)});
  if (comma != names.npos) take_letter(options_, options_.back(), names[comma + 1]);
}

void Options::give_letter(char letter, const std::string& long_name) {
  for (Option& option : options_)
    if (option.long_name == long_name) take_letter(options_, option, letter);
}

void Options::subcommand(const std::string& name, std::string help,
                         std::function<int(const Words&)> run) {
  manual_.commands.push_back({name, std::move(help)});
  subcommands_.push_back(std::move(run));
}

int Options::run_subcommand(const Words& arguments) {
  const Words words = parse(arguments);
  Words names;
  for (const Manual::Example& command : manual_.commands) names.push_back(command.command);
  if (words.empty()) refuse("write " + joined(names, " or "));
  const auto starts = [&](const std::string& name) {
    return words[0].size() >= 3 && name.starts_with(words[0]);
  };
  auto name = std::find(names.begin(), names.end(), words[0]);
  if (name == names.end() && std::count_if(names.begin(), names.end(), starts) == 1)
    name = std::find_if(names.begin(), names.end(), starts);
  if (name == names.end())
    refuse("'" + words[0] + "' is no command of this tool; write " + joined(names, " or "));
  return subcommands_[name - names.begin()]({words.begin() + 1, words.end()});
}

void Options::flag(std::string_view names, std::string help, std::function<void()> apply) {
  add(names, Option::Value::none, "", std::move(help),
      [set = std::move(apply)](const auto&) { set(); });
}

void Options::flag(std::string_view names, std::string help, bool& target, bool value) {
  flag(names, std::move(help), [&target, value] { target = value; });
}

void Options::always(std::string_view names, const std::string& what) {
  flag(names, what + ", as is always the case.", [] {});
}

void Options::value(std::string_view names, std::string placeholder, std::string help,
                    std::function<void(const std::string&)> apply) {
  add(names, Option::Value::required, std::move(placeholder), std::move(help),
      [set = std::move(apply)](const auto& text) { set(*text); });
}

void Options::choice(std::string_view names, const std::string& choices, std::string help,
                     std::function<void(const std::string&)> apply) {
  value(names, choices, std::move(help),
        [choices, set = std::move(apply)](const std::string& text) {
          set(to_choice(text, choices));
        });
}

void Options::abbreviate(const std::string& name) {
  for (const Option& option : options_)
    if (option.long_name == name) return;
  const Option whole = options_.back();
  add(name, whole.value, whole.placeholder, "", whole.apply);
}

Words Options::parse(const Words& arguments) {
  Options all = *this;
  const auto print_and_finish = [&all](auto describe_tool) {
    return [&all, describe_tool] {
      std::cout << describe_tool(all.manual_, all.options_);
      throw Finished{};
    };
  };
  all.flag("help,h", "Show this help.", print_and_finish(help_text));
  all.flag("help-man", "", print_and_finish(manual_page));
  all.flag("list-opts", "", print_and_finish(flag_list));

  Words words = arguments;
  words.emplace_back(end_of_words);
  const po::options_description description = describe(all.options_);
  std::vector<po::option> parsed;
  try {
    parsed =
        po::command_line_parser(words)
            .options(description)
            .style(po::command_line_style::unix_style ^ po::command_line_style::allow_guessing)
            .extra_style_parser([&](Words& rest) { return parse_perf_style(all.options_, rest); })
            .run()
            .options;
  } catch (const po::unknown_option& error) {
    all.refuse_unknown(error.get_option_name());
  } catch (const po::error& error) {
    refuse(error.what());
  }

  for (po::option& given : parsed) {
    if (given.string_key.empty()) {
      // After "--", a word such as "record" is a program or a file.
      if (given.value.size() == arguments.size() || arguments.rbegin()[given.value.size()] != "--")
        refuse_perf_command(given.value);
      return given.value;
    }
    const Option& option =
        *std::find_if(all.options_.begin(), all.options_.end(),
                      [&](const Option& o) { return key_of(o) == given.string_key; });
    const std::string name = option.long_name.empty() ? key_of(option) : "--" + option.long_name;
    std::optional<std::string> text;
    if (!given.value.empty()) text = std::move(given.value[0]);
    if (text == end_of_words) refuse(name + " needs a value: " + option.placeholder);
    if (option.value == Option::Value::attached && text && text->starts_with('='))
      text->erase(0, 1);
    given_.insert(option.long_name);
    try {
      option.apply(text);
    } catch (const Error& error) {
      refuse(name + ": " + error.what());
    }
  }
  return {};
}

Words Options::parse_anywhere(const Words& arguments) {
  const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
  Words operands;
  for (Words rest = parse({arguments.begin(), dashes}); !rest.empty();
       rest = parse({rest.begin() + 1, rest.end()}))
    operands.push_back(rest[0]);
  if (dashes != arguments.end()) operands.insert(operands.end(), dashes + 1, arguments.end());
  return operands;
}

void Options::parse_flags_only(const Words& arguments) {
  const Words operands = parse(arguments);
  if (!operands.empty()) refuse("unexpected argument '" + operands[0] + "'");
}

void Options::refuse(const std::string& message) const {
  throw UsageError{message + "\nRun '" + manual_.tool + " --help' for the flags that it takes."};
}

void Options::refuse_any_of(std::initializer_list<const char*> names,
                            const std::string& reason) const {
  for (const char* name : names)
    if (given_.contains(name)) refuse("--" + std::string{name} + " " + reason);
}

void Options::refuse_perf_command(const Words& operands) const {
  if (operands.empty() || is_flag(operands[0])) return;
  if (const auto instead = way_out(manual_.tool, operands[0]))
    throw UsageError{"libprof lacks perf's '" + operands[0] + "'; " + std::string{*instead}};
}

void Options::refuse_unknown(const std::string& word) const {
  std::string flag = word.substr(0, word.find('='));
  if (!word.starts_with("--")) {
    const auto letter = std::find_if(word.begin() + 1, word.end(), [this](char c) {
      return std::none_of(options_.begin(), options_.end(),
                          [c](const Option& option) { return option.short_name == c; });
    });
    if (letter != word.end() && std::isalnum(static_cast<unsigned char>(*letter)))
      flag = {'-', *letter};
  }
  if (const auto instead = way_out(manual_.tool, flag))
    refuse("libprof lacks perf's flag '" + flag + "'; " + std::string{*instead});
  Words longer;
  for (const Option& option : options_)
    if (!option.help.empty() && ("--" + option.long_name).starts_with(flag))
      longer.push_back("--" + option.long_name);
  refuse("unknown flag '" + flag + "'" +
         (longer.empty() ? "" : "; flags are written in full, as " + joined(longer, " or ")));
}

}  // namespace libprof::cli
