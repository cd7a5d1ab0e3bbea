#include "libprof/instruction/instruction.hpp"

#include <elf.h>

#include "libprof/base/fail.hpp"

namespace libprof::inline v1 {

std::unique_ptr<Disassembler> Disassembler::open(uint16_t machine) {
  if (machine == EM_X86_64) return open_x86_disassembler();
  if (machine == EM_AARCH64) return open_arm64_disassembler();
  fail(std::errc::not_supported, "libprof decodes only the instructions of x86-64 and arm64");
}

}  // namespace libprof::inline v1
