#pragma once

#include <memory>

#include "libprof/binary/binary.hpp"
#include "libprof/binary/dwarf_file.hpp"

namespace libprof::inline v0 {

/// Functions, inlined calls and lines by address. A unit, a function and an inlined call each index
/// what is directly inside them when they are first hit. Any thread may use it.
class SourceIndex {
 public:
  SourceIndex(std::unique_ptr<DwarfFile> dwarf, const SymbolOptions& options,
              const std::string& binary_path);
  ~SourceIndex();

  /// As Binary::source_at.
  std::vector<SourceFrame> frames_at(uint64_t address, bool lines);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace libprof::inline v0
