// libFuzzer's entry point, for the target that LIBPROF_FUZZ_TARGET names. test/fuzz/run starts it.

#include <cstdint>
#include <cstdlib>

#include <libprof/error.hpp>

#include "test/fuzz/targets.hpp"

namespace {

const libprof::test::FuzzTarget& chosen_target() {
  const char* name = std::getenv("LIBPROF_FUZZ_TARGET");
  for (const libprof::test::FuzzTarget& target : libprof::test::fuzz_targets())
    if (name && std::string_view{name} == target.name) return target;
  std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const libprof::test::FuzzTarget& target = chosen_target();
  try {
    target.parse({reinterpret_cast<const char*>(data), size});
  } catch (const libprof::Error&) {
    return 0;
  }
  return 0;
}
