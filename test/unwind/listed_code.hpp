#pragma once

#include <deque>
#include <map>

#include "libprof/symbols/binary_store.hpp"
#include "libprof/unwind/table.hpp"
#include "libprof/unwind/unwinder.hpp"

namespace libprof::test {

/// An address space that is filled by hand. Later mappings hide earlier ones.
class ListedCode final : public CodeMap {
 public:
  /// A path that does not start with a slash is generated code, unless it is "[vdso]".
  void add(uint64_t start, uint64_t end, uint64_t file_offset, const std::string& path) {
    const UnwindTable* table = nullptr;
    if (path.starts_with('/') || path == "[vdso]") {
      Binary& binary =
          path == "[vdso]"
              ? store_.user_binary({.start = start, .length = end - start, .path = path})
              : store_.file(path);
      table = &tables_.try_emplace(&binary, binary).first->second;
    }
    regions_.push_front({start, end, file_offset, table});
  }

  std::optional<CodeRegion> find_code(uint64_t address) override {
    for (const CodeRegion& region : regions_)
      if (address >= region.start && address < region.end) return region;
    return std::nullopt;
  }

 private:
  BinaryStore store_{{.cache_folder = "", .debuginfod = false}, {.live = true}};
  std::map<Binary*, UnwindTable> tables_;
  std::deque<CodeRegion> regions_;
};

}  // namespace libprof::test
