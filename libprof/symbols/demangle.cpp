#include "libprof/symbols/demangle.hpp"

#include "libprof/config.hpp"

#if LIBPROF_HAVE_LIBIBERTY
#define HAVE_DECL_BASENAME 1  // or libiberty.h contradicts <string.h>
#include <libiberty/demangle.h>
#endif

namespace libprof::inline v1 {

#if LIBPROF_HAVE_LIBIBERTY
namespace {

// The demangler's stack grows with its input. Its own limit refuses names of 1 KiB, which are
// common.
constexpr size_t max_mangled_size = 8192;
// Back-references let a short name stand for an exponentially long one.
constexpr size_t max_demangled_size = 65536;

struct TooLong {};

void collect(const char* piece, size_t size, void* target) {
  std::string& out = *static_cast<std::string*>(target);
  if (out.append(piece, size).size() > max_demangled_size) throw TooLong{};
}

}  // namespace

std::string demangle(std::string_view mangled, bool parameters) {
  if (!(mangled.starts_with("_Z") || mangled.starts_with("_R")) ||
      mangled.size() > max_mangled_size)
    return {};
  const std::string name{mangled.substr(0, mangled.find('@'))};
  const int flags = parameters ? DMGL_PARAMS | DMGL_ANSI : DMGL_NO_OPTS;
  std::string out;
  try {
    // Rust's older names are valid C++ ones too, so it goes first.
    if (!rust_demangle_callback(name.c_str(), flags, collect, &out)) {
      out.clear();
      if (!cplus_demangle_v3_callback(name.c_str(), flags | DMGL_NO_RECURSE_LIMIT, collect, &out))
        return {};
    }
  } catch (const TooLong&) {
    return {};
  }
  if (mangled.ends_with("@plt")) out += "@plt";
  return out;
}
#else
std::string demangle(std::string_view, bool) { return {}; }
#endif

std::string_view NameSpeller::spell(std::string_view mangled) {
  if (!demangle_) return mangled;
  std::string name = demangle(mangled, parameters_);
  return name.empty() ? mangled : names_.emplace_back(std::move(name));
}

}  // namespace libprof::inline v1
