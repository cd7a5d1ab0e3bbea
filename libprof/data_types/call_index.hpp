#pragma once

#include "libprof/data_types/code_image.hpp"
#include "libprof/instruction/instruction.hpp"

namespace libprof::inline v1 {

/// Where a binary seems to call or jump to each address. It looks at bytes, without decoding them,
/// so a few of the places are no instructions.
class CallIndex {
 public:
  /// Code of 64 MB or more is left out.
  CallIndex(const CodeImage& image, const Disassembler& disassembler);

  std::vector<uint64_t> callers_of(uint64_t address) const;

 private:
  /// Targets and their calls, sorted.
  std::vector<std::pair<uint64_t, uint64_t>> calls_;
};

}  // namespace libprof::inline v1
