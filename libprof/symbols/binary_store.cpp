#include "libprof/symbols/binary_store.hpp"

#include <map>
#include <unordered_map>

#include "libprof/base/fail.hpp"
#include "libprof/base/files.hpp"
#include "libprof/base/text.hpp"
#include "libprof/symbols/jit/jit_binary.hpp"
#include "libprof/symbols/kernel/module_binary.hpp"
#include "libprof/symbols/native/elf_symbols.hpp"

namespace libprof::inline v1 {
namespace {

bool is_anonymous(const MmapRecord& mapping) {
  if (!canonical_build_id(mapping.build_id).empty()) return false;
  for (const std::string_view start :
       {"//anon", "/dev/zero", "/anon_hugepage", "/memfd:", "/SYSV", "[heap]", "[stack", "[anon"})
    if (mapping.path.starts_with(start)) return true;
  return mapping.path.empty();
}

void check_is_kernel(const ElfFile& elf) {
  // An image that was unpacked from a vmlinuz has code, but no symbols.
  if (elf.find_section(".init.text")) return;
  const ElfSymbols symbols{elf, elf.find_section(".symtab")};
  for (size_t index = 0; index < symbols.size(); index++)
    if (const std::string_view name = symbols.name_of(symbols[index]);
        name == "_text" || name == "_stext")
      return;
  fail(std::errc::invalid_argument, "{} has no symbol '_text', so it is no kernel; name a vmlinux",
       printable(elf.path()));
}

BinaryContext checked_context(SymbolOptions options, RecordingOrigin origin) {
  if (!options.symfs.empty() && !real_path(options.symfs + "/."))
    fail_errno(errno, "cannot use {} as the symfs folder", printable(options.symfs));
  if (!options.kallsyms.empty() && !open_regular_file(options.kallsyms))
    fail_errno(errno, "cannot open the kallsyms file {}", printable(options.kallsyms));
  if (!options.vmlinux.empty()) check_is_kernel(*ElfFile::open(options.vmlinux));
  BuildIdCache cache{options.cache_folder.value_or(BuildIdCache::default_folder())};
  return {std::move(options), std::move(origin), std::move(cache)};
}

}  // namespace

bool is_jit_dump(std::string_view path) {
  return path.ends_with(".dump") && path.substr(path.rfind('/') + 1).starts_with("jit-");
}

bool belongs_to_jit(const MmapRecord& mapping) {
  return is_anonymous(mapping) || is_jit_dump(mapping.path);
}

struct BinaryStore::State {
  explicit State(BinaryContext shared) : context(std::move(shared)) {}

  JitBinary& jit(int32_t pid) { return jits.try_emplace(pid, context, pid).first->second; }

  const BinaryContext context;
  std::mutex mutex;
  KernelBinary kernel{context};
  std::unordered_map<std::string, ElfBinary> files;  // by the path, a NUL and the identity
  std::map<std::pair<std::string, uint64_t>, ModuleBinary> modules;
  std::unordered_map<int32_t, JitBinary> jits;
};

BinaryStore::BinaryStore(SymbolOptions options, RecordingOrigin origin)
    : state_(std::make_unique<State>(checked_context(std::move(options), std::move(origin)))) {}

BinaryStore::~BinaryStore() = default;

Binary& BinaryStore::user_binary(const MmapRecord& mapping) {
  const std::lock_guard lock{state_->mutex};
  if (belongs_to_jit(mapping)) {
    JitBinary& jit = state_->jit(mapping.pid);
    if (is_jit_dump(mapping.path)) jit.add_dump(mapping.path);
    if (mapping.executable) jit.add_mapping(mapping.start);
    return jit;
  }
  const Bytes id = canonical_build_id(mapping.build_id);
  const bool is_vdso = mapping.path == "[vdso]";
  // A recording that lists one vdso does not mean it for the 32-bit processes too.
  const bool is_narrow_vdso = is_vdso && mapping.start <= UINT32_MAX;
  std::string key{mapping.path};
  key.append(1, '\0').append(1, is_narrow_vdso ? '4' : '8').append(text_of(id));
  if (id.empty())
    str_append(key, "{}:{}:{}:{}", mapping.device_major, mapping.device_minor, mapping.inode,
               mapping.inode_generation);
  auto found = state_->files.find(key);
  if (found == state_->files.end())
    found = state_->files
                .try_emplace(key, state_->context, is_vdso ? Binary::Kind::vdso : Binary::Kind::elf,
                             FileIdentity{std::string{mapping.path},
                                          {id.begin(), id.end()},
                                          mapping.inode,
                                          mapping.inode_generation})
                .first;
  found->second.add_use(
      {mapping.pid, mapping.tid, mapping.start, mapping.length, mapping.file_offset});
  return found->second;
}

Binary& BinaryStore::kernel_binary(const MmapRecord& mapping) {
  if (mapping.path.starts_with("[kernel.kallsyms")) {
    state_->kernel.set_mapping(mapping);
    return kernel();
  }
  // Such as the entry trampoline, which is a second mapping of some of the kernel's own code.
  if (!mapping.path.starts_with('[') && !mapping.path.starts_with('/')) return kernel();
  const std::lock_guard lock{state_->mutex};
  return state_->modules
      .try_emplace({std::string{mapping.path}, mapping.start}, state_->context, state_->kernel,
                   mapping)
      .first->second;
}

Binary& BinaryStore::kernel() { return state_->kernel; }

void BinaryStore::add_kernel_symbol(const KsymbolRecord& record, uint64_t time) {
  state_->kernel.add_symbol(record, time);
}

Binary& BinaryStore::jit(int32_t pid) {
  const std::lock_guard lock{state_->mutex};
  return state_->jit(pid);
}

Binary& BinaryStore::file(const std::string& path) {
  const std::lock_guard lock{state_->mutex};
  return state_->files
      .try_emplace(path, state_->context, Binary::Kind::elf,
                   FileIdentity{.path = real_path(path).value_or(path), .chosen = true})
      .first->second;
}

}  // namespace libprof::inline v1
