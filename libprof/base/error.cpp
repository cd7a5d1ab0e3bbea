#include <cerrno>

#include <libprof/error.hpp>

#include "libprof/base/fail.hpp"

namespace libprof::inline v1 {
namespace {

std::string_view way_out(int number) {
  switch (number) {
    case ENOENT:
    case ENOTDIR:
      return "; check the path";
    case EACCES:
      return "; check its permissions, or run as its owner";
    case EISDIR:
      return "; name a file";
    case EMFILE:
      return "; raise the limit on open files with 'ulimit -n'";
    case ENOSPC:
    case EDQUOT:
      return "; free some space, or write elsewhere";
    case EROFS:
      return "; write elsewhere";
    default:
      return "";
  }
}

}  // namespace

Error::Error(std::error_code code, const std::string& message)
    : std::runtime_error(message), code_(code) {}

Error::Error(std::errc code, const std::string& message)
    : Error(std::make_error_code(code), message) {}

void throw_error(std::errc code, fmt::string_view message, fmt::format_args arguments) {
  std::string text;
  append_arguments(text, message, arguments);
  throw Error(code, text);
}

void throw_errno(int number, fmt::string_view action, fmt::format_args arguments) {
  const std::error_code code{number, std::generic_category()};
  std::string text;
  append_arguments(text, action, arguments);
  str_append(text, ": {}{}", code.message(), way_out(number));
  throw Error(code, text);
}

}  // namespace libprof::inline v1
