#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/shared/values.hpp"

namespace libprof::cli {

/// What `--help` and the manual page say besides the flags.
struct Manual {
  struct Example {
    std::string command;
    std::string effect;
  };

  std::string tool;                // such as "libprof-stat"
  std::string summary;             // one line, without a full stop
  std::vector<std::string> usage;  // each without the tool's name
  std::string description;         // paragraphs, separated by a blank line
  std::vector<Example> examples;
};

struct Option {
  enum class Value {
    none,
    required,
    attached,     // optional, and only as -z3, -z=3 or --level=3
    next_if_any,  // optional, and also the next word unless that is a flag
  };

  std::string long_name;
  char short_name = 0;
  Value value = Value::none;
  std::string placeholder;
  std::string help;
  std::function<void(const std::optional<std::string>&)> apply;
};

/// Thrown once `--help` or its like has printed all that was asked for.
struct Finished {};

/// A tool's flags. They apply from left to right, as perf's do, and end at the first operand or at
/// "--". A flag that was not declared is refused by name. `names` is "long", "long,s" or ",s".
class Options {
 public:
  explicit Options(Manual manual) : manual_(std::move(manual)) {}

  void flag(std::string_view names, std::string help, std::function<void()> apply);
  void flag(std::string_view names, std::string help, bool& target, bool value = true);

  /// What `apply` throws is reported with the flag's name.
  void value(std::string_view names, std::string placeholder, std::string help,
             std::function<void(const std::string&)> apply);

  /// For any type that `assign` of values.hpp takes.
  template <Assignable T>
  void value(std::string_view names, std::string placeholder, std::string help, T& target) {
    value(names, std::move(placeholder), std::move(help),
          [&target](const std::string& text) { assign(target, text); });
  }

  void add(std::string_view names, Option::Value value, std::string placeholder, std::string help,
           std::function<void(const std::optional<std::string>&)> apply);

  /// Applies the flags, and returns the operands.
  std::vector<std::string> parse(const std::vector<std::string>& arguments) const;
  /// The same, where flags may also stand among the operands.
  std::vector<std::string> parse_anywhere(const std::vector<std::string>& arguments) const;
  /// The same, for a tool that takes no operands.
  void parse_flags_only(const std::vector<std::string>& arguments) const;

  /// Throws a mistake in the command line, with a pointer to `--help`.
  [[noreturn]] void refuse(const std::string& message) const;

 private:
  Manual manual_;
  std::vector<Option> options_;
};

}  // namespace libprof::cli
