#pragma once

#include <libprof/probe.hpp>

#include "libprof/probe/code_index.hpp"
#include "libprof/symbols/native/elf_binary.hpp"
#include "libprof/unwind/table.hpp"

namespace libprof::inline v1 {

struct FunctionSymbol {
  std::string_view name;
  /// 0 where the kernel hides it.
  uint64_t address = 0;
  /// 0 if unknown.
  uint64_t size = 0;
  /// Of the kernel; otherwise empty.
  std::string_view module;
  /// Whether it only chooses the real function, when the program starts.
  bool is_ifunc = false;
};

/// What probes are put in: a file, the kernel as its vmlinux describes it, or the kernel as it
/// describes itself. Addresses are those of its symbols. For one thread at a time.
class ProbedProgram {
 public:
  struct Kernel {
    std::string module;
  };

  /// These throw if it cannot be read.
  ProbedProgram(const std::string& path, ProbeOptions options);
  ProbedProgram(const Kernel& kernel, ProbeOptions options);

  const ProbeOptions& options() const { return options_; }
  bool is_kernel() const { return path_.empty(); }
  /// Empty for the kernel.
  const std::string& path() const { return path_; }
  /// For messages, safe to print.
  std::string title() const;
  /// EM_*
  uint16_t machine() const;
  /// Null for a kernel without its vmlinux.
  const ElfFile* elf() const { return binary_ ? binary_->elf() : nullptr; }

  /// By address.
  const std::vector<FunctionSymbol>& functions() const { return functions_; }
  const FunctionSymbol* function_at(uint64_t address) const;
  /// Of a variable or a label.
  std::optional<uint64_t> address_of(std::string_view symbol) const;
  bool has_code_at(uint64_t address) const;

  /// Null without DWARF.
  CodeIndex* code();
  /// Throws without DWARF, saying that `what` needs it.
  CodeIndex& code_for(std::string_view what);
  /// The BTF of the kernel or a module, or null.
  const Types* kernel_types(std::string_view module);
  /// How to compute the canonical frame address there.
  std::optional<RegisterRule> frame_rule(uint64_t address) const;

  // In tracefs's syntax.
  std::string place_text(uint64_t address, const FunctionSymbol* function) const;
  /// The memory at `address`, for a probe at `place`.
  std::string memory_text(uint64_t address, uint64_t place) const;

 private:
  void open_file(const std::string& path);
  void add_functions(const ElfFile* file, std::string_view section);
  void read_kernel_symbols();

  ProbeOptions options_;
  std::string path_;
  std::string module_;
  BinaryContext context_;
  std::unique_ptr<ElfBinary> binary_;
  std::optional<UnwindTable> frames_;
  std::string kernel_symbols_;
  /// The kernel's `_text`, from which its addresses are given, since it moves at each boot.
  uint64_t text_start_ = 0;
  std::vector<FunctionSymbol> functions_;
  std::optional<std::unique_ptr<CodeIndex>> code_;
  std::map<std::string, std::optional<Types>, std::less<>> kernel_types_;
};

}  // namespace libprof::inline v1
