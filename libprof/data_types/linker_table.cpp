#include "libprof/data_types/linker_table.hpp"

#include "libprof/symbols/native/elf_symbols.hpp"

namespace libprof::inline v1 {

LinkerTable::LinkerTable(const CodeImage& image) : image_(image) {
  if (image.binary().uses_addresses()) return;
  for (const ElfSection& section : image.file().sections())
    if (section.name == ".got" || section.name == ".got.plt") sections_.push_back(&section);
  for (const ElfSection& section : image.file().sections())
    if (section.type == SHT_RELA && (section.flags & SHF_ALLOC)) read_relocations(section);
  find_thread_pointer();
}

bool LinkerTable::holds(uint64_t address) const {
  return std::any_of(sections_.begin(), sections_.end(), [&](const ElfSection* section) {
    return address - section->address < section->size;
  });
}

uint64_t LinkerTable::word_at(uint64_t address) const {
  const std::string bytes = image_.read(address, 8);
  return Cursor{bytes_of(bytes)}.u64();
}

void LinkerTable::read_relocations(const ElfSection& section) {
  const ElfFile& file = image_.file();
  const ElfSymbols symbols{file, file.find_section(".dynsym")};
  for (Cursor cursor{file.contents(section)}; !cursor.empty();) {
    const auto relocation = cursor.read<Elf64_Rela>();
    if (!holds(relocation.r_offset)) continue;
    Slot& slot = slots_[relocation.r_offset];
    slot.value = relocation.r_addend;
    const size_t index = ELF64_R_SYM(relocation.r_info);
    if (index != 0 && index < symbols.size()) {
      const Elf64_Sym symbol = symbols[index];
      slot.value += symbol.st_value;
      if (symbol.st_shndx == SHN_UNDEF) slot.foreign = symbols.name_of(symbol);
    }
    switch (ELF64_R_TYPE(relocation.r_info)) {
      case R_X86_64_TPOFF64:
      case R_AARCH64_TLS_TPREL:
        slot.kind = Slot::Kind::thread_offset;
        break;
      case R_X86_64_DTPMOD64:
        if (index == 0) slot.value = word_at(relocation.r_offset + 8);
        [[fallthrough]];
      case R_X86_64_TLSDESC:
      case R_AARCH64_TLSDESC:
        slot.kind = Slot::Kind::thread_descriptor;
        break;
      default:
        break;
    }
  }
}

void LinkerTable::find_thread_pointer() {
  const ElfFile& file = image_.file();
  Elf64_Ehdr header{};
  file.read(0, std::as_writable_bytes(std::span{&header, 1}));
  std::vector<Elf64_Phdr> segments(header.e_phnum);
  file.read(header.e_phoff, std::as_writable_bytes(std::span{segments}));
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_TLS) continue;
    const uint64_t alignment = std::max<uint64_t>(segment.p_align, 1);
    const auto aligned = [&](uint64_t size) {
      return (size + alignment - 1) / alignment * alignment;
    };
    // x86-64 has the variables below the thread pointer, and arm64 two words above it.
    thread_pointer_ =
        static_cast<int64_t>(file.machine() == EM_X86_64 ? aligned(segment.p_memsz) : -aligned(16));
  }
}

bool LinkerTable::imports(std::string_view mangled_name) const {
  return std::any_of(slots_.begin(), slots_.end(),
                     [&](const auto& each) { return each.second.foreign == mangled_name; });
}

std::optional<LinkerTable::Slot> LinkerTable::slot_at(uint64_t address) const {
  if (!holds(address)) return std::nullopt;
  const auto found = slots_.find(address);
  return found != slots_.end() ? found->second : Slot{.value = word_at(address)};
}

}  // namespace libprof::inline v1
