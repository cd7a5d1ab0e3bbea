#include "libprof/symbols/binary.hpp"

#include "libprof/dwarf/dwarf_file.hpp"

namespace libprof::inline v1 {

std::vector<SourceFrame> Binary::source_at(uint64_t, bool, uint64_t) { return {}; }

SectionBytes Binary::section(std::string_view name) {
  if (const ElfFile* file = elf())
    if (const SectionBytes found = file->section(name); !found.bytes.empty()) return found;
  const ElfFile* file = debug_elf();
  return file ? file->section(name) : SectionBytes{};
}

std::unique_ptr<DwarfFile> Binary::open_dwarf() { return nullptr; }

}  // namespace libprof::inline v1
