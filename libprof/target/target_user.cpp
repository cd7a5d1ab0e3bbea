// This is separate from target.cpp because getpwnam_r needs glibc's shared libraries at run time. A
// static program that never names a user should not get the linker's warning about that.

#include <pwd.h>

#include <libprof/target.hpp>

#include "libprof/base/fail.hpp"
#include "libprof/base/text.hpp"

namespace libprof::inline v1 {

Target Target::user(const std::string& name) {
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> strings(size_t{1} << 16);
  getpwnam_r(name.c_str(), &entry, strings.data(), strings.size(), &found);
  if (found) return user(found->pw_uid);
  if (const auto uid = parse_integer<uint32_t>(trim(name))) return user(*uid);
  fail(std::errc::invalid_argument, "there is no user '{}'; give a login name or a uid",
       printable(name));
}

}  // namespace libprof::inline v1
