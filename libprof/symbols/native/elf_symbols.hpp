#pragma once

#include <elf.h>

#include <deque>

#include "libprof/symbols/symbol_table.hpp"

namespace libprof::inline v1 {

/// A symbol section and its strings, in either word size.
class ElfSymbols {
 public:
  /// Empty if `section` is null or damaged.
  ElfSymbols(const ElfFile& elf, const ElfSection* section);

  size_t size() const { return symbols_.size() / entry_size_; }
  Elf64_Sym operator[](size_t index) const;
  /// It lasts as long as the ElfFile.
  const char* name_of(const Elf64_Sym& symbol) const;

 private:
  Bytes symbols_;
  std::string_view names_;
  size_t entry_size_;
};

/// Adds the functions and variables of ".symtab" or ".dynsym". Returns whether there were any.
bool add_elf_symbols(const ElfFile& elf, std::string_view section, SymbolTable& table);

/// The stubs through which a file calls other libraries.
struct PltSymbols {
  static bool is_plt(const ElfSection& section);

  /// `functions` names the targets that the file chooses for itself, through ifuncs.
  void read(const ElfFile& elf, const SymbolTable& functions);

  SymbolTable table;
  std::deque<std::string> names;
};

}  // namespace libprof::inline v1
