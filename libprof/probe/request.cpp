#include "libprof/probe/request.hpp"

#include <algorithm>
#include <utility>

#include "libprof/base/fail.hpp"
#include "libprof/base/flat_map.hpp"
#include "libprof/base/pattern.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t longest_request = 16384;
constexpr size_t most_probe_arguments = 128;

// The longer ones first.
constexpr std::string_view cpp_operators[] = {
    "<=>", "<<=", ">>=", "->*", "()", "[]", "++", "--", "<<", ">>", "<=", ">=",   "==",      "!=",
    "&&",  "||",  "->",  "+=",  "-=", "*=", "/=", "%=", "&=", "|=", "^=", " new", " delete", "+",
    "-",   "*",   "/",   "%",   "<",  ">",  "=",  "!",  "~",  "&",  "|",  "^",    ","};

bool starts_with_word(std::string_view text, std::string_view word) {
  return text.starts_with(word) &&
         (text.size() == word.size() || !is_identifier_char(text[word.size()]));
}

class RequestParser {
 public:
  explicit RequestParser(std::string_view text) : text_(text), rest_(trim(text)) {}

  ProbeRequest parse() {
    read_event_name();
    const std::string_view start = rest_;
    if (take("%") || (rest_.starts_with("sdt_") && is_marker()))
      read_marker();
    else
      read_point();
    request_.point = start.substr(0, start.size() - rest_.size());
    if (!rest_.empty() && !at_blank())
      refuse("a point takes only one of ':LINE', '+OFFSET', '%return' and ';PATTERN'");
    while (!(rest_ = trim(rest_)).empty()) read_argument();
    return std::move(request_);
  }

 private:
  [[noreturn]] void refuse(std::string_view problem) const {
    const size_t at = rest_.empty() ? text_.size() : rest_.data() - text_.data();
    throw Error{std::errc::invalid_argument, point_at("probe", text_, at, problem)};
  }

  bool at_blank() const { return static_cast<unsigned char>(rest_[0]) <= ' '; }
  std::string_view next_word() const {
    std::string_view rest = rest_;
    return take_word(rest);
  }

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void read_event_name() {
    const size_t equals = rest_.find('=');
    const std::string_view names = rest_.substr(0, equals);
    const auto is_name_char = [](char c) { return is_identifier_char(c) || c == ':' || c == '-'; };
    if (equals == std::string_view::npos || names.ends_with("operator") ||
        names.ends_with("operator-") || !std::all_of(names.begin(), names.end(), is_name_char))
      return;
    const size_t colon = names.find(':');
    request_.event = names.substr(colon + 1);
    if (colon != std::string_view::npos) request_.group = names.substr(0, colon);
    if (!is_probe_name(request_.event) ||
        (colon != std::string_view::npos && !is_probe_name(request_.group)))
      refuse("a name has up to 63 letters, digits and '_', and starts with no digit");
    rest_.remove_prefix(equals + 1);
  }

  /// "sdt_provider:name", as against a function of that name with a line.
  bool is_marker() const {
    const std::string_view word = next_word();
    const size_t colon = word.find(':');
    return colon != std::string_view::npos && colon + 1 < word.size() && word[colon + 1] > ':';
  }

  void read_marker() {
    take("sdt_");
    if (rest_.empty() || at_blank()) refuse("expected a marker, as in '%provider:name'");
    request_.marker = next_word();
    take(request_.marker);
  }

  /// Up to a blank or one of `ends`, but for those that belong to a C++ name.
  std::string read_name(std::string_view ends) {
    std::string name;
    const auto keep = [&](std::string_view text) {
      if (!take(text)) return false;
      name += text;
      return true;
    };
    bool quoted = false;
    for (int depth = 0; !rest_.empty();) {
      if (take("\"")) {
        quoted = !quoted;
        continue;
      }
      if (name.ends_with("operator") &&
          std::any_of(std::begin(cpp_operators), std::end(cpp_operators), keep))
        continue;
      if (keep("::") ||
          (name.ends_with(')') && starts_with_word(rest_, " const") && keep(" const")))
        continue;
      const bool literal = (rest_.size() > 1 && take("\\")) || quoted;
      const char c = rest_[0];
      if (!literal && depth == 0 && (at_blank() || ends.find(c) != std::string_view::npos)) break;
      if (!literal && (c == '(' || c == '<')) depth++;
      if (!literal && depth > 0 && (c == ')' || c == '>')) depth--;
      keep(rest_.substr(0, 1));
    }
    return name;
  }

  template <class Integer>
  Integer read_number(std::string_view what) {
    const size_t size =
        std::find_if_not(rest_.begin(), rest_.end(), is_identifier_char) - rest_.begin();
    const auto value = parse_integer<Integer>(rest_.substr(0, size));
    if (!value) refuse(str_format("expected {}", what));
    rest_.remove_prefix(size);
    return *value;
  }

  void read_point() {
    request_.function = read_name("@:+%;");
    if (take("@")) request_.file = read_name(":+%;");
    if (request_.function.empty() && request_.file.empty())
      refuse("expected a function, 'FILE:LINE' or '%MARKER'");
    if (take(":")) {
      request_.line = read_number<uint32_t>("a line's number");
    } else if (take("+")) {
      request_.offset = read_number<uint64_t>("an offset in bytes");
    } else if (take(";")) {
      request_.line_pattern = next_word();
      if (request_.line_pattern.empty()) refuse("expected a pattern for lines, such as 'a=*'");
      take(request_.line_pattern);
    } else if (take("%")) {
      if (!equal_ignoring_case(next_word(), "return")) refuse("expected 'return' after '%'");
      request_.at_return = take(next_word());
    }
    const bool has_lines = request_.line || !request_.line_pattern.empty();
    if (request_.file.empty() && has_lines &&
        request_.function.find_first_of("./") != std::string::npos &&
        request_.function.find('(') == std::string::npos)
      request_.file = std::exchange(request_.function, {});
    if (request_.function.empty() && !has_lines) refuse("a file needs a line, as in 'app.c:12'");
  }

  void read_argument() {
    if (request_.arguments.size() == most_probe_arguments)
      refuse("the kernel takes at most 128 arguments");
    const std::string_view whole = next_word();
    std::string_view word = whole;
    ArgumentRequest& argument = request_.arguments.emplace_back();
    if (const size_t equals = word.find('='); equals != std::string_view::npos) {
      argument.name = word.substr(0, equals);
      if (!is_probe_name(argument.name) || argument.name.size() > longest_field_name)
        refuse("a field's name has up to 32 letters, digits and '_', and starts with no digit");
      word.remove_prefix(equals + 1);
    }
    argument.in_user_memory = word.ends_with("@user");
    if (argument.in_user_memory) word.remove_suffix(5);
    const size_t colon = word.rfind(':');
    const bool has_type = colon != std::string_view::npos && colon > 0 && word[colon - 1] != ':';
    argument.expression = word.substr(0, has_type ? colon : word.size());
    if (has_type) argument.type = to_lower(word.substr(colon + 1));
    if (argument.expression.empty() || (has_type && argument.type.empty()))
      refuse("expected an argument, such as 'size' or 'name=item->text:string'");
    if (word[0] == '*') refuse("'*' is not supported; write 'pointer[0]' or 'pointer->member'");
    if (word[0] == '&')
      refuse("'&' is not supported: a probe fetches values, not their addresses; leave it out");
    // The rest of these is the kernel's own syntax, which it checks itself.
    const bool is_offset = (word[0] == '+' || word[0] == '-') && word.find('(') != word.npos;
    if (!is_identifier_char(word[0]) && !is_offset &&
        std::string_view{"$%@\\"}.find(word[0]) == word.npos)
      refuse("an argument is no C expression; start with a variable, '$', '%', '@' or '+OFFSET('");
    take(whole);
  }

  std::string_view text_;
  std::string_view rest_;
  ProbeRequest request_;
};

}  // namespace

ProbeRequest parse_probe_request(std::string_view text) {
  if (text.size() > longest_request)
    fail(std::errc::value_too_large,
         "a probe's description has {} bytes, and the limit is {}; shorten it", text.size(),
         longest_request);
  return RequestParser{text}.parse();
}

bool is_identifier_char(char c) {
  return (c >= '0' && c <= '9') || c == '_' || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

bool is_probe_name(std::string_view name) {
  return !name.empty() && name.size() <= longest_event_name && name[0] > '9' &&
         std::all_of(name.begin(), name.end(), is_identifier_char);
}

std::string to_probe_name(std::string_view text, size_t most) {
  std::string name;
  bool gap = false;
  uint64_t hash = 0;
  for (const char c : text) {
    hash = hash_words(hash, static_cast<unsigned char>(c));
    if (is_identifier_char(c)) name.append(gap && !name.empty(), '_').push_back(c);
    gap = !is_identifier_char(c);
  }
  if (name.empty() || name[0] <= '9') name.insert(0, 1, '_');
  if (name.size() <= most) return name;
  return str_format("{}_{:08x}", name.substr(0, most - 9), static_cast<uint32_t>(hash));
}

}  // namespace libprof::inline v1
