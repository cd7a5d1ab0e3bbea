#include "test/docs/shell.hpp"

#include <utility>

#include "libprof/base/text.hpp"

namespace libprof::test {
namespace {

/// Takes commands from `text` up to its end, or up to the `)` that closes a substitution.
void take_commands(std::string_view& text, ShellLine& line) {
  Words words;
  std::string word;
  char quote = 0;
  bool redirects = false;
  const auto end_word = [&] {
    if (word.empty()) return;
    const bool assigns = words.empty() && word.find('=') != word.npos;
    if (!std::exchange(redirects, false) && !assigns) words.push_back(word);
    word.clear();
  };
  const auto end_command = [&] {
    end_word();
    if (!words.empty()) line.commands.push_back(std::exchange(words, {}));
  };
  const auto take = [&] {
    const char first = text.front();
    text.remove_prefix(1);
    return first;
  };

  while (!text.empty()) {
    const char letter = take();
    if (letter == '\\' && quote != '\'' && !text.empty()) {
      if (const char escaped = take(); escaped != '\n') word += escaped;
    } else if (letter == '$' && quote != '\'' && text.starts_with('(')) {
      take();
      take_commands(text, line);
      word += '$';
    } else if (quote ? letter == quote : letter == '\'' || letter == '"') {
      quote = quote ? '\0' : letter;
    } else if (quote || std::string_view{" <>|&;)#"}.find(letter) == std::string_view::npos ||
               (letter == '#' && !word.empty())) {
      word += letter;
    } else if (letter == '#') {
      line.comment = trim(std::exchange(text, {}));
    } else if (letter == ' ') {
      end_word();
    } else if (letter == '<' || letter == '>') {
      if (parse_integer<int>(word)) word.clear();
      end_word();
      if (text.starts_with('&')) take();
      redirects = true;
    } else if (letter == ')') {
      break;
    } else {
      end_command();
    }
  }
  end_command();
}

}  // namespace

ShellLine split_shell_line(std::string_view text) {
  ShellLine line;
  while (!text.empty()) take_commands(text, line);
  return line;
}

std::vector<Excerpt> shell_lines_of(const FencedBlock& block) {
  std::vector<Excerpt> lines;
  size_t number = block.first_line;
  for (const std::string& line : block.lines) {
    if (!lines.empty() && lines.back().text.ends_with('\\'))
      lines.back().text += "\n" + line;
    else if (block.language == "console" && line.starts_with("$ "))
      lines.push_back({line.substr(2), number});
    else if (block.language == "sh" && !split_shell_line(line).commands.empty())
      lines.push_back({line, number});
    number++;
  }
  return lines;
}

}  // namespace libprof::test
