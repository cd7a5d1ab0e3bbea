#pragma once

#include <string>
#include <string_view>

namespace libprof::inline v1 {

/// Whether the symbol is a piece that the compiler split off, which is entered only from its
/// function, and so is no call of it.
bool is_function_fragment(std::string_view symbol);
/// Whether the compiler made it from a function, perhaps with other parameters.
bool is_function_clone(std::string_view symbol);

/// A symbol's function as users name it: demangled, and without its version, the marks of clones,
/// ABI tags and anonymous namespaces.
std::string function_name(std::string_view symbol, bool parameters = false);

/// A function as the user typed it: a symbol; a C++ name with or without its template arguments and
/// parameters; or a glob.
class FunctionPattern {
 public:
  explicit FunctionPattern(std::string typed);

  bool is_glob() const { return is_glob_; }
  /// A quick test of a symbol or an unqualified name.
  bool may_match(std::string_view name) const {
    return name.find(identifier_) != std::string_view::npos;
  }
  /// For a symbol, or a qualified name without parameters.
  bool matches(std::string_view symbol) const;

 private:
  std::string typed_;
  /// Without spaces.
  std::string squeezed_;
  /// What every match contains, mangled or not.
  std::string identifier_;
  bool has_parameters_;
  bool is_glob_;
};

}  // namespace libprof::inline v1
