// Linkers lay PLTs out in many ways, but each stub jumps through a slot of the GOT, and the slot's
// relocation names the function.

#include <libprof/sample.hpp>

#include "libprof/base/format.hpp"
#include "libprof/symbols/native/elf_symbols.hpp"

namespace libprof::inline v1 {
namespace {

struct Stub {
  uint64_t start;
  uint64_t size;
  uint64_t slot;
};

using Slots = FlatMap<uint64_t, Elf64_Rela>;

bool is_ifunc(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
  return type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE;
}

Slots read_slots(const ElfFile& elf) {
  Slots slots;
  for (const char* name : {".rela.plt", ".rela.iplt", ".rela.dyn"})
    for (Cursor cursor{elf.section(name).bytes}; !cursor.empty();)
      if (const auto relocation = cursor.read<Elf64_Rela>();
          ELF64_R_SYM(relocation.r_info) != 0 || is_ifunc(relocation))
        slots[relocation.r_offset] = relocation;
  return slots;
}

std::vector<Stub> x86_stubs(Bytes code, uint64_t address, const Slots& slots) {
  constexpr uint16_t jump_through_memory = 0x25ff;
  std::vector<Stub> stubs;
  uint64_t size = code.size() % 16 == 0 ? 16 : 8;
  for (size_t at = 0; at + 6 <= code.size(); ++at) {
    Cursor cursor{code.subspan(at)};
    if (cursor.u16() != jump_through_memory) continue;
    const uint64_t slot = address + at + 6 + static_cast<uint64_t>(cursor.read<int32_t>());
    if (!slots.find(slot)) continue;
    if (!stubs.empty() && at - stubs.back().start < 16) size = 8;
    stubs.push_back({at, 0, slot});
  }
  for (Stub& stub : stubs) stub = {address + stub.start / size * size, size, stub.slot};
  return stubs;
}

std::vector<Stub> arm64_stubs(Bytes code, uint64_t address, const Slots& slots) {
  constexpr uint32_t bti_c = 0xd503245f;
  const PackedSpan<uint32_t> words{code};
  std::vector<Stub> stubs;
  for (size_t at = 0; at + 1 < words.size(); ++at) {
    const uint32_t adrp_x16 = words[at];
    const uint32_t ldr_x17 = words[at + 1];
    if ((adrp_x16 & 0x9f00001f) != 0x90000010 || (ldr_x17 & 0xffc003ff) != 0xf9400211) continue;
    const uint32_t page_bits = (adrp_x16 >> 5 & 0x7ffff) << 2 | (adrp_x16 >> 29 & 3);
    const int64_t pages = static_cast<int32_t>(page_bits << 11) >> 11;
    const uint64_t here = address + at * 4;
    const uint64_t slot = (here & ~uint64_t{0xfff}) + static_cast<uint64_t>(pages * 4096) +
                          (ldr_x17 >> 10 & 0xfff) * 8;
    if (!slots.find(slot)) continue;
    const uint64_t start = at > 0 && words[at - 1] == bti_c ? here - 4 : here;
    if (!stubs.empty()) stubs.back().size = start - stubs.back().start;
    stubs.push_back({start, address + code.size() - start, slot});
  }
  return stubs;
}

}  // namespace

bool PltSymbols::is_plt(const ElfSection& section) {
  return section.name == ".plt" || section.name == ".iplt" || section.name.starts_with(".plt.");
}

void PltSymbols::read(const ElfFile& elf, const SymbolTable& functions) {
  const bool known = elf.is_64_bit() && (elf.machine() == EM_X86_64 || elf.machine() == EM_AARCH64);
  const Slots slots = known ? read_slots(elf) : Slots{};
  const ElfSymbols imports{elf, elf.find_section(".dynsym")};
  const auto target_of = [&](const Elf64_Rela& relocation) -> std::string {
    if (!is_ifunc(relocation)) return imports.name_of(imports[ELF64_R_SYM(relocation.r_info)]);
    const auto chooser = static_cast<uint64_t>(relocation.r_addend);
    const SymbolTable::Entry* entry = functions.find(chooser);
    return entry && entry->start == chooser ? entry->value.text
                                            : str_format("*ABS*+{:#x}", chooser);
  };
  for (const ElfSection& section : elf.sections()) {
    if (!is_plt(section) || &section != elf.find_section(section.name)) continue;
    // What is left is the code that calls the dynamic linker.
    table.add_label(section.address, section.address + section.size, section.name.c_str(),
                    SymbolTable::Binding::local);
    const auto find_stubs = elf.machine() == EM_X86_64 ? x86_stubs : arm64_stubs;
    for (const Stub& stub : find_stubs(elf.contents(section), section.address, slots))
      table.add(stub.start, stub.size,
                names.emplace_back(target_of(*slots.find(stub.slot)) + "@plt").c_str());
  }
  table.finish();
}

}  // namespace libprof::inline v1
