#include "libprof/probe/function_names.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "libprof/base/pattern.hpp"
#include "libprof/probe/request.hpp"
#include "libprof/symbols/demangle.hpp"

namespace libprof::inline v1 {
namespace {

size_t find_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  size_t first = text.size();
  for (const std::string_view part : parts) first = std::min(first, text.find(part));
  return first;
}

std::string without_spaces(std::string text) {
  std::erase(text, ' ');
  return text;
}

std::string without_noise(std::string name) {
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  for (size_t at = 0; (at = name.find(anonymous, at)) != std::string::npos;)
    name.erase(at, anonymous.size());
  for (size_t at = 0; (at = name.find("[abi:", at)) != std::string::npos;)
    name.erase(at, std::min(name.find(']', at), name.size()) + 1 - at);
  return name;
}

/// An operator's own '<' opens nothing.
std::string without_template_arguments(std::string_view name) {
  std::string plain;
  int depth = 0;
  for (const char c : name) {
    const bool is_operator = plain.ends_with("operator") || plain.ends_with("operator<");
    if (c == '<' && (depth > 0 || !is_operator))
      depth++;
    else if (depth == 0)
      plain += c;
    else if (c == '>')
      depth--;
  }
  return plain;
}

}  // namespace

bool is_function_fragment(std::string_view symbol) {
  return find_any(symbol, {".cold", ".part."}) < symbol.size() || symbol.starts_with("__pfx_") ||
         symbol.starts_with("__cfi_");
}

bool is_function_clone(std::string_view symbol) {
  return find_any(symbol, {".isra.", ".constprop.", ".specialized."}) < symbol.size();
}

std::string function_name(std::string_view symbol, bool parameters) {
  symbol = symbol.substr(
      0, find_any(symbol, {"@", ".isra.", ".constprop.", ".specialized.", ".cold", ".part.",
                           ".lto_priv.", ".llvm.", ".localalias", ".__uniq."}));
  const std::string name = demangle(symbol, parameters);
  return without_noise(name.empty() ? std::string{symbol} : name);
}

FunctionPattern::FunctionPattern(std::string typed)
    : typed_(std::move(typed)), squeezed_(without_spaces(without_noise(typed_))) {
  const std::string plain = without_template_arguments(squeezed_);
  has_parameters_ =
      (plain.ends_with(')') || plain.ends_with(")const")) && !plain.ends_with("operator()");
  const bool is_operator = plain.find("operator") != std::string::npos;
  is_glob_ = !has_parameters_ && libprof::is_glob(plain.substr(0, plain.find("::operator"))) &&
             !plain.starts_with("operator");
  if (is_glob_ || is_operator || typed_.starts_with("_Z") || typed_.starts_with("_R")) return;
  const std::string_view name = std::string_view{plain}.substr(0, plain.find_first_of("(@"));
  // The standard library's commonest names are mangled as abbreviations.
  if (!name.starts_with("std::"))
    identifier_ = {std::find_if_not(name.rbegin(), name.rend(), is_identifier_char).base(),
                   name.end()};
}

bool FunctionPattern::matches(std::string_view symbol) const {
  if (symbol == typed_) return true;
  if (!may_match(symbol) || is_function_fragment(symbol)) return false;
  if (symbol.substr(0, symbol.find('@')) == typed_) return true;
  const std::string name = function_name(symbol);
  if (is_glob_) return fnmatch(typed_.c_str(), name.c_str(), 0) == 0;

  const std::string squeezed = without_spaces(name);
  std::string parameters;
  if (has_parameters_) {
    // A template's signature starts with its result.
    const std::string whole = without_spaces(function_name(symbol, true));
    const size_t start = whole.find(squeezed + "(");
    if (start == std::string::npos) return false;
    parameters = whole.substr(start + squeezed.size());
    if (parameters.ends_with(")const") && squeezed_.ends_with(')'))
      parameters.resize(parameters.size() - 5);
  }
  return squeezed_ == squeezed + parameters ||
         squeezed_ == without_template_arguments(squeezed) + parameters;
}

}  // namespace libprof::inline v1
