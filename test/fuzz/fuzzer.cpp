// libFuzzer's entry points, which test/fuzz/run starts. With LIBPROF_FUZZ_TARGET it fuzzes that
// target; with LIBPROF_FUZZ_CORPUS it writes each target's seeds into a folder there.

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>

#include <libprof/error.hpp>

#include "test/fuzz/targets.hpp"

namespace {

using libprof::test::fuzz_targets;
using libprof::test::FuzzTarget;

FuzzTarget chosen_target() {
  const char* name = std::getenv("LIBPROF_FUZZ_TARGET");
  for (const FuzzTarget& target : fuzz_targets())
    if (name && std::string_view{name} == target.name) return target;
  std::cerr << "LIBPROF_FUZZ_TARGET must be one of:";
  for (const FuzzTarget& target : fuzz_targets()) std::cerr << ' ' << target.name;
  std::cerr << '\n';
  std::exit(2);
}

void write_seeds(const std::filesystem::path& corpus) {
  for (const FuzzTarget& target : fuzz_targets()) {
    std::filesystem::create_directories(corpus / target.name);
    int number = 0;
    for (const std::string& seed : target.seeds())
      std::ofstream{corpus / target.name / ("seed-" + std::to_string(number++))} << seed;
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  if (const char* corpus = std::getenv("LIBPROF_FUZZ_CORPUS")) {
    write_seeds(corpus);
    std::exit(0);
  }
  chosen_target();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const FuzzTarget target = chosen_target();
  try {
    target.parse({reinterpret_cast<const char*>(data), size});
  } catch (const libprof::Error&) {
    return 0;
  }
  return 0;
}
