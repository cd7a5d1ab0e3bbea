// BTF has each function's prototype and each per-CPU variable, but no other variables.

#include <unordered_set>

#include "libprof/data_types/program.hpp"
#include "libprof/symbols/kernel/module_binary.hpp"
#include "libprof/types/btf.hpp"

namespace libprof::inline v1 {
namespace {

Types btf_of(const CodeImage& image, const SymbolOptions& options) {
  if (image.binary().kind() == Binary::Kind::module)
    return Types::kernel_module(static_cast<ModuleBinary&>(image.binary()).module(), options.sysfs);
  if (image.is_running_kernel()) return Types::kernel(options.sysfs);
  return Types::of(image.file().path(), {.format = TypeOptions::Format::btf, .symbols = options});
}

class BtfProgram final : public Program {
 public:
  BtfProgram(const CodeImage& image, const SymbolOptions& options,
             const CallingConvention& convention)
      : image_(image),
        arguments_(convention.arguments),
        types_(btf_of(image, options)),
        per_cpu_(btf_variables(TypeAccess::graph(types_), ".data..percpu")) {
    Binary& binary = image.binary();
    KernelBinary& kernel = binary.kind() == Binary::Kind::module
                               ? static_cast<ModuleBinary&>(binary).kernel()
                               : static_cast<KernelBinary&>(binary);
    if (const SymbolTable* table = kernel.symbol_table()) {
      std::unordered_set<std::string_view> seen;
      for (const SymbolTable::Entry& entry : table->entries())
        if (!seen.insert(entry.value.text).second) repeated_names_.insert(entry.value.text);
    }
  }

  std::optional<FunctionFacts> function_at(uint64_t address) override {
    const Symbol* symbol = image_.symbol_at(address);
    if (!symbol) return std::nullopt;
    const uint64_t start = *image_.address_of(symbol->start);
    FunctionFacts facts{.ranges = {{start, start + symbol->size}}};
    if (const TypeNode* prototype = prototype_of(*symbol))
      facts.bindings = parameter_bindings(*prototype, shapes_, arguments_, start);
    return facts;
  }

  Callee callee_at(uint64_t address) override {
    const Symbol* symbol = image_.symbol_at(address);
    const TypeNode* prototype = symbol ? prototype_of(*symbol) : nullptr;
    return {prototype ? shapes_.of(*prototype->target) : nullptr};
  }

  Value global_at(uint64_t address) override {
    if (const auto variable = image_.variable_at(address))
      if (const auto type = types_.find_variable(variable->mangled_name))
        return inside(shapes_.of(*type), address - variable->start);
    // Until Linux 6.15, x86-64 had its per-CPU variables at addresses from 0, without symbols.
    const auto after = per_cpu_.upper_bound(address);
    if (after == per_cpu_.begin() || address > UINT32_MAX) return {};
    const auto& [start, type] = *std::prev(after);
    return inside(shapes_.of(*type), address - start);
  }

  const Shape* task() override {
    const auto found = TypeAccess::graph(types_).find(NameSpace::structure, "task_struct");
    return found ? shapes_.of(**found) : nullptr;
  }

 private:
  /// None for a copy such as "name.isra.0", whose parameters the compiler has changed, or for a
  /// name that several static functions have.
  const TypeNode* prototype_of(const Symbol& symbol) {
    if (repeated_names_.contains(symbol.mangled_name)) return nullptr;
    const auto found = TypeAccess::graph(types_).find(NameSpace::function, symbol.mangled_name);
    return found ? &**found : nullptr;
  }

  const CodeImage& image_;
  std::span<const Register> arguments_;
  Types types_;
  Shapes shapes_;
  std::map<uint64_t, TypeRef> per_cpu_;
  std::unordered_set<std::string_view> repeated_names_;
};

}  // namespace

std::unique_ptr<Program> open_btf_program(const CodeImage& image, const SymbolOptions& options,
                                          const CallingConvention& convention) {
  return std::make_unique<BtfProgram>(image, options, convention);
}

}  // namespace libprof::inline v1
