#pragma once

#include "libprof/symbols/binary.hpp"

namespace libprof::inline v1 {

/// A binary's bytes and symbols, by the addresses that its code uses.
class CodeImage {
 public:
  struct Variable {
    std::string_view mangled_name;
    uint64_t start = 0;
    uint64_t size = 0;
  };

  /// The kernel's are read from its vmlinux, or else from /proc/kcore. Throws, with the way out, if
  /// they are not to be had. The Binary must outlive it.
  CodeImage(Binary& binary, const SymbolOptions& options);

  Binary& binary() const { return binary_; }
  const ElfFile& file() const { return *file_; }
  /// Whether it is the running kernel's memory, of which no DWARF knows the addresses.
  bool is_running_kernel() const { return kcore_ != nullptr; }
  /// Whether a constant in its code may be an address.
  bool has_fixed_addresses() const;

  std::optional<uint64_t> address_of(uint64_t position) const;
  std::optional<uint64_t> position_of(uint64_t address) const;
  /// As many of these bytes as there are.
  std::string read(uint64_t address, uint64_t size) const;

  /// A module's calls lead into the kernel too.
  const Symbol* symbol_at(uint64_t address) const;
  std::optional<Variable> variable_at(uint64_t address) const;
  /// The symbol of the thread-local variable at an offset.
  std::optional<Variable> thread_local_at(uint64_t offset) const;
  bool is_read_only(uint64_t address) const;

 private:
  void open_running_kernel(std::optional<uint64_t> bias, const SymbolOptions& options);

  Binary& binary_;
  std::unique_ptr<ElfFile> kcore_;
  const ElfFile* file_ = nullptr;
  /// From positions to addresses, where positions are addresses too.
  uint64_t bias_ = 0;
  Binary* kernel_ = nullptr;  // for a module
  uint64_t kernel_bias_ = 0;
  mutable std::optional<std::vector<Variable>> thread_locals_;
};

}  // namespace libprof::inline v1
