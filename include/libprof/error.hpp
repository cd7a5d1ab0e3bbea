#pragma once

#include <stdexcept>
#include <string>
#include <system_error>

#include <libprof/export.hpp>

namespace libprof::inline v1 {

/// What every failure in libprof throws, but for `std::bad_alloc`. `what()` names the thing, the
/// cause and the way out, and may span several lines. A plain value.
///
/// `code()` compares with `std::errc`. It is the system's error where there is one,
/// `invalid_argument` for a bad string or option, `bad_message` for a malformed file or record,
/// `value_too_large` for input past a limit, and `not_supported` for what the machine or this build
/// lacks.
class LIBPROF_API Error : public std::runtime_error {
 public:
  Error(std::error_code code, const std::string& message);
  Error(std::errc code, const std::string& message);

  const std::error_code& code() const noexcept { return code_; }

 private:
  std::error_code code_;
};

}  // namespace libprof::inline v1
