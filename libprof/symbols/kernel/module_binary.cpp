#include "libprof/symbols/kernel/module_binary.hpp"

#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/build_id_cache/cache_files.hpp"
#include "libprof/record/proc_maps.hpp"

namespace libprof::inline v1 {
namespace {

// A cached module's symbols are as if it had been loaded here.
constexpr uint64_t cached_base = 0xffffffffc0000000;

/// From "[nf_nat]" or "/lib/modules/6.1/nf-nat.ko.xz".
std::string module_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  if (path.starts_with('[')) path.remove_prefix(1);
  std::string name{path.substr(0, path.find_first_of("]."))};
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

}  // namespace

ModuleBinary::ModuleBinary(const BinaryContext& context, KernelBinary& kernel,
                           const MmapRecord& mapping)
    : Binary(Kind::module, std::string{mapping.path}),
      context_(context),
      kernel_(kernel),
      module_(module_name(mapping.path)),
      start_(mapping.start),
      length_(mapping.length),
      pool_(context.options) {
  const Bytes id = canonical_build_id(mapping.build_id);
  recorded_id_.assign(id.begin(), id.end());
}

BuildIdBytes ModuleBinary::build_id() {
  if (!recorded_id_.empty() || !context_.origin.live) return recorded_id_;
  return build_id_of_module(module_, context_.options.sysfs);
}

void ModuleBinary::use_running(Names& names) {
  const SymbolOptions& options = context_.options;
  if (!recorded_id_.empty() &&
      !same_build_id(recorded_id_, build_id_of_module(module_, options.sysfs)))
    return;
  for_each_module(options.procfs, [&](const MmapRecord& loaded) {
    // Without a build id, only the very same load is sure to be the same code.
    if (module_name(loaded.path) != module_ || (recorded_id_.empty() && loaded.start != start_))
      return;
    names.table = kernel_.running() ? kernel_.running()->module(module_) : nullptr;
    names.base = loaded.start;
  });
}

std::optional<uint64_t> ModuleBinary::running_bias() {
  Names loaded;
  use_running(loaded);
  return loaded.table ? std::optional{loaded.base - start_} : std::nullopt;
}

void ModuleBinary::use_file(Names& names) {
  const SymbolOptions& options = context_.options;
  const BuildIdBytes id = build_id();
  auto file = open_matching(options.symfs + name(), id);
  if (!file) file = find_debug_file(context_, options.symfs, name(), id, nullptr);
  if (!file) file = download(context_, Download::debug_file, id, name());
  if (!file) return;
  names.file = std::make_unique<ElfBinary>(context_, Kind::elf,
                                           FileIdentity{.path = file->path(), .chosen = true});
  names.table = &names.file->symbol_table();
  names.base = 0;
}

const ModuleBinary::Names& ModuleBinary::names() {
  return names_.get([&](Names& names) {
    if (const Kallsyms* given = kernel_.given()) names.table = given->module(module_);
    names.base = start_;
    if (!names.table && names.cached.read(cached_path(context_.cache, build_id(), "kallsyms"))) {
      names.table = &names.cached.core;
      names.base = cached_base;
    }
    if (!names.table) use_running(names);
    if (!names.table) use_file(names);
  });
}

const Symbol* ModuleBinary::symbol_at(uint64_t position, uint64_t /*time*/) {
  const Names& found = names();
  return found.table ? pool_.find(*found.table, position - start_ + found.base, position) : nullptr;
}

SymbolProblem ModuleBinary::problem() {
  if (names().table)
    return {UnnamedReason::no_symbol,
            str_format("the module {} has no symbol there", printable(module_))};
  if (SymbolProblem problem = kernel_.problem(); problem.reason == UnnamedReason::restricted)
    return problem;
  return {UnnamedReason::missing,
          str_format("the module {} that ran is not loaded; bring its symbols with "
                     "`pack_archive`, or pass `SymbolOptions::kallsyms`",
                     printable(module_))};
}

std::vector<const Symbol*> ModuleBinary::symbols_named(std::string_view name) {
  std::vector<const Symbol*> found;
  if (names().table)
    for (const uint64_t address : names().table->addresses_named(name))
      if (const Symbol* symbol = symbol_at(address - names().base + start_, latest))
        found.push_back(symbol);
  return found;
}

bool ModuleBinary::keep_in(const CacheWriter& cache) {
  const BuildIdBytes id = build_id();
  if (cache.has(id, "kallsyms")) return true;
  if (!cache.accepts(id) || !names().table) return false;
  std::string text;
  for (const SymbolTable::Entry& entry : names().table->entries())
    if (const uint64_t offset = entry.start - names().base; offset < length_)
      str_append(text, "{:x} t {}\n", cached_base + offset, entry.value.text);
  cache.put(id, name(), "kallsyms", bytes_of(text));
  return true;
}

}  // namespace libprof::inline v1
