// Apart from types.cpp, so that a program that reads only the kernel's types needs no libdw.

#include <elf.h>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/symbols/binary_store.hpp"
#include "libprof/types/btf.hpp"
#include "libprof/types/dwarf.hpp"

namespace libprof::inline v1 {
namespace {

using Format = TypeOptions::Format;

/// Applies an object file's relocations to one of its debug sections. Those that matter to types
/// all store a symbol's value plus an addend.
std::string relocated(const ElfFile& object, const ElfSection& section) {
  std::string bytes{text_of(object.contents(section))};
  const bool is_x86 = object.machine() == EM_X86_64;
  const Bytes symbols = object.section(".symtab").bytes;
  for (const ElfSection& table : object.sections()) {
    if (table.name != ".rela" + section.name || (table.flags & SHF_GROUP)) continue;
    for (Cursor cursor{object.contents(table)}; !cursor.empty();) {
      const auto relocation = cursor.read<Elf64_Rela>();
      const auto type = ELF64_R_TYPE(relocation.r_info);
      const size_t width = type == (is_x86 ? R_X86_64_32 : R_AARCH64_ABS32)   ? 4
                           : type == (is_x86 ? R_X86_64_64 : R_AARCH64_ABS64) ? 8
                                                                              : 0;
      Cursor symbol{symbols};
      symbol.take(ELF64_R_SYM(relocation.r_info), sizeof(Elf64_Sym));
      const uint64_t value = symbol.read<Elf64_Sym>().st_value + relocation.r_addend;
      if (relocation.r_offset < bytes.size() && width <= bytes.size() - relocation.r_offset)
        std::memcpy(&bytes[relocation.r_offset], &value, width);
    }
  }
  return bytes;
}

std::unique_ptr<DwarfFile> dwarf_of_object(const ElfFile& object) {
  if (!object.is_64_bit() || (object.machine() != EM_X86_64 && object.machine() != EM_AARCH64))
    return nullptr;
  std::deque<std::string> copies;
  std::vector<DwarfFile::NamedBytes> sections;
  for (const ElfSection& section : object.sections())
    if (section.name.starts_with(".debug_") && !(section.flags & SHF_GROUP))
      sections.push_back({section.name, bytes_of(copies.emplace_back(relocated(object, section)))});
  return object.find_section(".debug_info") ? DwarfFile::assemble(object, sections) : nullptr;
}

class Opener {
 public:
  Opener(const std::string& path, const TypeOptions& options) : path_(path), options_(options) {
    Descriptor file = open_regular_file(path);
    if (!file) fail_errno(errno, "cannot read {}", printable(path));
    std::array<std::byte, 4> start{};
    read_at(file.get(), 0, start, path);
    if (looks_like_btf(start)) return;
    if (text_of(start) != ELFMAG)
      fail(std::errc::bad_message, "{} is neither an ELF file nor BTF", printable(path));
    store_ = std::make_shared<BinaryStore>(options.symbols);
    binary_ = &store_->file(path);
    if (!binary_->elf()) fail(std::errc::bad_message, "{}", binary_->problem().message);
  }

  std::shared_ptr<TypeGraph> dwarf() const {
    if (!binary_) return nullptr;
    const ElfFile* elf = binary_->elf();
    std::unique_ptr<DwarfFile> dwarf;
    if (elf->type() != ET_REL)
      dwarf = binary_->open_dwarf();
    else if (const ElfFile* file = elf->find_section(".debug_info") ? elf : binary_->debug_elf())
      dwarf = dwarf_of_object(*file);
    if (!dwarf) return nullptr;
    return std::make_shared<DwarfTypes>(std::move(dwarf), store_, path_, options_.symbols);
  }

  std::optional<BtfImage> btf(std::string_view section = ".BTF") const {
    std::string bytes = binary_             ? std::string{text_of(binary_->section(section).bytes)}
                        : section == ".BTF" ? read_file(path_, most_btf_size).value_or("")
                                            : "";
    if (bytes.empty()) return std::nullopt;
    return BtfImage{std::move(bytes), printable(path_)};
  }

  /// A module that was built outside the kernel's tree carries what it needs of its base.
  BtfImage base_btf() const {
    if (auto own = btf(".BTF.base")) return *own;
    const std::string beside = path_.substr(0, path_.rfind('/') + 1) + "vmlinux";
    if (options_.base_btf.empty() && !open_regular_file(beside))
      fail(std::errc::invalid_argument,
           "the BTF of {} builds on its kernel's; name that as the base, such as "
           "/sys/kernel/btf/vmlinux",
           printable(path_));
    const std::string& path = options_.base_btf.empty() ? beside : options_.base_btf;
    auto base = Opener{path, options_}.btf();
    if (!base || is_split_btf(*base))
      fail(std::errc::invalid_argument, "{} has no BTF to build on", printable(path));
    return std::move(*base);
  }

  [[noreturn]] void refuse() const {
    if (binary_)
      for (const ElfFile* file : {binary_->elf(), binary_->debug_elf()})
        if (file && !file->damage().empty()) fail(std::errc::bad_message, "{}", file->damage());
    if (options_.format == Format::btf)
      fail(std::errc::not_supported, "{} has no BTF; 'pahole -J' adds it", printable(path_));
    fail(std::errc::not_supported, "{} has no {}; build it with -g, or install its debug package",
         printable(path_), options_.format == Format::any ? "DWARF or BTF" : "DWARF");
  }

 private:
  const std::string& path_;
  const TypeOptions& options_;
  std::shared_ptr<BinaryStore> store_;
  Binary* binary_ = nullptr;  // null for raw BTF
};

}  // namespace

Types Types::of(const std::string& path, const TypeOptions& options) {
  const Opener opener{path, options};
  if (auto graph = options.format == Format::btf ? nullptr : opener.dwarf())
    return Types{std::move(graph)};
  auto image = options.format == Format::dwarf ? std::nullopt : opener.btf();
  if (!image) opener.refuse();
  std::vector<BtfImage> images;
  if (is_split_btf(*image)) images.push_back(opener.base_btf());
  images.push_back(std::move(*image));
  return Types{open_btf(std::move(images))};
}

}  // namespace libprof::inline v1
