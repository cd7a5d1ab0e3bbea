#include "libprof/data_types/code_image.hpp"

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/symbols/kernel/module_binary.hpp"

namespace libprof::inline v1 {

CodeImage::CodeImage(Binary& binary, const SymbolOptions& options) : binary_(binary) {
  switch (binary.kind()) {
    case Binary::Kind::kernel: {
      auto& kernel = static_cast<KernelBinary&>(binary);
      const std::optional<uint64_t> bias = kernel.image_bias();
      // A separate debug file describes code that it does not have.
      if (!bias || !kernel.elf()->find_section(".text")) {
        open_running_kernel(kernel.running_bias(), options);
        break;
      }
      file_ = kernel.elf();
      bias_ = *bias;
      break;
    }
    case Binary::Kind::module: {
      auto& module = static_cast<ModuleBinary&>(binary);
      open_running_kernel(module.running_bias(), options);
      kernel_ = &module.kernel();
      kernel_bias_ = module.kernel().running_bias().value_or(0);
      break;
    }
    case Binary::Kind::jit:
      fail(std::errc::not_supported, "{} is generated code, whose instructions were not recorded",
           printable(binary.name()));
    default:
      file_ = binary.elf();
      if (!file_) fail(std::errc::no_such_file_or_directory, "{}", binary.problem().message);
  }
  if (!file_->is_64_bit())
    fail(std::errc::not_supported, "{} is a 32-bit program, which libprof does not decode",
         printable(binary.name()));
}

void CodeImage::open_running_kernel(std::optional<uint64_t> bias, const SymbolOptions& options) {
  // ElfFile opens nothing of procfs by its path, since most paths come from recordings.
  const std::string path = options.procfs + "/kcore";
  const Descriptor kcore = bias ? open_regular_file(path) : Descriptor{};
  if (!bias || !kcore)
    fail(std::errc::not_supported,
         "the code of {} cannot be read; pass its image with `SymbolOptions::vmlinux`, or run as "
         "root on the "
         "kernel that was recorded, if that has /proc/kcore",
         printable(binary_.name()));
  kcore_ = std::make_unique<ElfFile>(kcore, path);
  file_ = kcore_.get();
  bias_ = *bias;
}

bool CodeImage::has_fixed_addresses() const {
  return binary_.uses_addresses() || file_->type() == ET_EXEC;
}

std::optional<uint64_t> CodeImage::address_of(uint64_t position) const {
  return binary_.uses_addresses() ? position + bias_ : file_->address_of(position);
}

std::optional<uint64_t> CodeImage::position_of(uint64_t address) const {
  return binary_.uses_addresses() ? address - bias_ : file_->offset_of(address);
}

std::string CodeImage::read(uint64_t address, uint64_t size) const {
  for (const ElfSegment& segment : file_->segments()) {
    const uint64_t into = address - segment.address;
    if (into >= segment.file_size) continue;
    std::string bytes(std::min(size, segment.file_size - into), '\0');
    file_->read(segment.offset + into, std::as_writable_bytes(std::span{bytes}));
    return bytes;
  }
  return {};
}

const Symbol* CodeImage::symbol_at(uint64_t address) const {
  const std::optional<uint64_t> position = position_of(address);
  const Symbol* symbol = position ? binary_.symbol_at(*position) : nullptr;
  return symbol || !kernel_ ? symbol : kernel_->symbol_at(address - kernel_bias_);
}

std::optional<CodeImage::Variable> CodeImage::variable_at(uint64_t address) const {
  if (binary_.uses_addresses()) {
    if (const Symbol* symbol = binary_.symbol_at(address - bias_))
      return Variable{symbol->mangled_name, symbol->start + bias_, symbol->size};
  } else if (const auto* entry = static_cast<ElfBinary&>(binary_).symbol_table().find(address)) {
    const std::string_view name = entry->value.text;
    return Variable{name.substr(0, name.find('@')), entry->start, entry->end - entry->start};
  }
  return std::nullopt;
}

std::optional<CodeImage::Variable> CodeImage::thread_local_at(uint64_t offset) const {
  if (!thread_locals_) {
    thread_locals_.emplace();
    const ElfFile* file = file_->find_section(".symtab") ? file_ : binary_.debug_elf();
    const ElfSymbols symbols{file ? *file : *file_, file ? file->find_section(".symtab") : nullptr};
    for (size_t index = 0; index < symbols.size(); index++)
      if (const Elf64_Sym symbol = symbols[index]; ELF64_ST_TYPE(symbol.st_info) == STT_TLS)
        thread_locals_->push_back({symbols.name_of(symbol), symbol.st_value, symbol.st_size});
  }
  for (const Variable& variable : *thread_locals_)
    if (offset - variable.start < variable.size) return variable;
  return std::nullopt;
}

bool CodeImage::is_read_only(uint64_t address) const {
  for (const ElfSection& section : file_->sections())
    if ((section.flags & SHF_ALLOC) && !(section.flags & SHF_TLS) &&
        address - section.address < section.size)
      return !(section.flags & SHF_WRITE) || section.name == ".data.rel.ro" ||
             section.name.starts_with(".got");
  return false;
}

}  // namespace libprof::inline v1
