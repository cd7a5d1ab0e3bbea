#pragma once

#include "libprof/symbols/kernel/kernel_binary.hpp"

namespace libprof::inline v1 {

/// A kernel module, as it was loaded once.
class ModuleBinary final : public Binary {
 public:
  ModuleBinary(const BinaryContext& context, KernelBinary& kernel, const MmapRecord& mapping);

  const std::string& module() const { return module_; }
  KernelBinary& kernel() const { return kernel_; }
  /// What turns a sampled address into one of the running kernel. Nothing if it is not loaded.
  std::optional<uint64_t> running_bias();

  const Symbol* symbol_at(uint64_t position, uint64_t time) override;
  SymbolProblem problem() override;
  void prefetch_symbols() override { names(); }
  std::vector<const Symbol*> symbols_named(std::string_view name) override;
  BuildIdBytes build_id() override;
  bool keep_in(const CacheWriter& cache) override;
  uint64_t start() const { return start_; }

 private:
  struct Names {
    const SymbolTable* table = nullptr;
    /// Where the module starts, among the table's addresses.
    uint64_t base = 0;
    Kallsyms cached;
    std::unique_ptr<ElfBinary> file;
  };

  const Names& names();
  void use_running(Names& names);
  void use_file(Names& names);

  const BinaryContext& context_;
  KernelBinary& kernel_;
  std::string module_;  // as in /proc/modules
  uint64_t start_;
  uint64_t length_;
  BuildIdBytes recorded_id_;
  Lazy<Names> names_;
  SymbolPool pool_;
};

}  // namespace libprof::inline v1
