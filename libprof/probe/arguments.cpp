#include "libprof/probe/arguments.hpp"

#include <algorithm>
#include <utility>

#include "libprof/base/fail.hpp"
#include "libprof/base/pattern.hpp"
#include "libprof/base/text.hpp"
#include "libprof/probe/member_path.hpp"

namespace libprof::inline v1 {
namespace {

class ArgumentFetcher {
 public:
  ArgumentFetcher(ProbedProgram& program, const ProbeRequest& request, const ProbeSite& site)
      : program_(program), request_(request), site_(site) {
    if (site.operands && request.arguments.empty()) add_all(true);
    for (const ArgumentRequest& argument : request.arguments) add(argument);
  }

  std::vector<FetchedArgument> arguments;
  std::vector<std::string> left_out;
  bool needs_prologue = false;

 private:
  const std::vector<ProbeVariable>& locals() {
    if (request_.at_return)
      fail(std::errc::invalid_argument,
           "a function's variables are gone when it returns; fetch '$retval' there, and the others "
           "with a second probe on '{}'",
           printable(request_.function));
    if (!locals_) locals_ = local_variables(program_, site_);
    return *locals_;
  }

  void add(const ArgumentRequest& argument) {
    const std::string_view text = argument.expression;
    if (text == "$params" || text == "$vars") return add_all(text == "$params");
    const std::string_view name = text.substr(0, text.find_first_of("-.[", 1));
    auto variable = name == "$retval"             ? result()
                    : name.starts_with("$arg")    ? numbered(name)
                    : is_identifier_char(text[0]) ? named(name)
                                                  : std::optional<ProbeVariable>{};
    if (variable) needs_prologue |= variable->location.needs_prologue;
    arguments.push_back(
        variable ? follow_members(program_, site_, argument, *variable, text.substr(name.size()))
                 : FetchedArgument{.fetch = argument.expression, .type = argument.type});
    if (!argument.name.empty()) arguments.back().name = argument.name;
  }

  void add_all(bool parameters_only) {
    for (const ProbeVariable& variable : locals()) {
      if (parameters_only && !variable.is_parameter) continue;
      needs_prologue |= variable.location.needs_prologue;
      try {
        const ArgumentRequest argument{.expression = variable.name};
        arguments.push_back(follow_members(program_, site_, argument, variable, {}));
        arguments.back().is_optional = true;
      } catch (const Error&) {
        left_out.push_back(variable.name);
      }
    }
  }

  std::optional<ProbeVariable> result() {
    if (!request_.at_return)
      fail(std::errc::invalid_argument, "'$retval' exists only at a return; probe '{}%return'",
           printable(site_.function));
    const auto type = result_type(program_, site_);
    const TypeKind kind = type ? type->resolved().kind() : TypeKind::integer;
    if (kind == TypeKind::none || kind == TypeKind::floating)
      fail(
          std::errc::invalid_argument, "'{}' returns {}; leave '$retval' out",
          printable(site_.function),
          kind == TypeKind::none ? "nothing" : "a floating-point number, which probes cannot read");
    const bool is_typed = type && !is_record_kind(kind) && type->size() <= 8;
    return ProbeVariable{.name = "$retval",
                         .type = is_typed ? *type : Type{},
                         .fetch_type = is_typed ? "" : "x64",
                         .location = {{{.where = {.base = "$retval"}}}}};
  }

  /// The kernel has these only for kprobes.
  std::optional<ProbeVariable> numbered(std::string_view name) {
    if (site_.operands) return named(name.substr(1));
    const auto number = parse_integer<uint8_t>(name.substr(4));
    const auto where = number > 0 ? argument_word(program_.machine(), *number - 1) : std::nullopt;
    if (!where) return std::nullopt;
    if (!site_.symbol || site_.is_inlined || request_.at_return || !site_.at_entry)
      fail(std::errc::invalid_argument,
           "'{}' is only known at the entry of a function that is not inlined, "
           "so not at {}; name the variable",
           printable(name), request_.at_return ? "a return" : printable(site_.description()));
    return ProbeVariable{.name = std::string{name.substr(1)},
                         .fetch_type = "x64",
                         .location = {{{.where = *where}}}};
  }

  std::optional<ProbeVariable> named(std::string_view name) {
    if (request_.at_return)
      if (auto global = global_variable(program_, site_, name)) return global;
    std::optional<ProbeVariable> found;
    std::vector<std::string> readable;
    for (const ProbeVariable& variable : locals()) {
      if (variable.name == name) found = variable;
      if (variable.is_readable()) readable.push_back(variable.name);
    }
    if (!found) found = global_variable(program_, site_, name);
    if (found && found->is_readable()) return found;
    const std::string_view problem = !found                            ? "is no variable"
                                     : found->location.problem.empty() ? "is optimised out"
                                                                       : found->location.problem;
    fail(std::errc::invalid_argument, "'{}' {} at {}{}; {}", printable(name), problem,
         printable(site_.description()),
         site_.is_inlined ? ", an inlined copy that `ProbeOptions::inlined_copies` can leave out"
                          : "",
         readable.empty() ? "no variable can be read there, so try another line"
                          : "these can be read there: " + printable(join(readable, ", ")));
  }

  ProbedProgram& program_;
  const ProbeRequest& request_;
  const ProbeSite& site_;
  std::optional<std::vector<ProbeVariable>> locals_;
};

}  // namespace

std::vector<FetchedArgument> fetch_arguments(ProbedProgram& program, const ProbeRequest& request,
                                             ProbeSite& site, std::vector<std::string>& left_out) {
  std::optional<ArgumentFetcher> fetcher{std::in_place, program, request, site};
  if (fetcher->needs_prologue && site.at_entry && !site.is_inlined) {
    site = after_prologue(program, site);
    fetcher.emplace(program, request, site);
  }
  left_out.insert(left_out.end(), fetcher->left_out.begin(), fetcher->left_out.end());
  return std::move(fetcher->arguments);
}

}  // namespace libprof::inline v1
