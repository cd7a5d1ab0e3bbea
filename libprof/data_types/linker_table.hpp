#pragma once

#include <map>

#include "libprof/data_types/code_image.hpp"

namespace libprof::inline v1 {

/// What the dynamic linker puts in a binary's global offset table, and where it puts its
/// thread-local variables.
class LinkerTable {
 public:
  struct Slot {
    enum class Kind { address, thread_offset, thread_descriptor };

    Kind kind = Kind::address;
    /// An address, or an offset among the binary's thread-local variables.
    uint64_t value = 0;
    /// If another binary defines it: its mangled name.
    std::string_view foreign;
  };

  explicit LinkerTable(const CodeImage& image);

  /// Nothing outside the table.
  std::optional<Slot> slot_at(uint64_t address) const;
  bool imports(std::string_view mangled_name) const;
  /// Where the thread pointer points, counted from the binary's thread-local variables. Only an
  /// executable's code depends on this.
  int64_t thread_pointer() const { return thread_pointer_; }

 private:
  bool holds(uint64_t address) const;
  uint64_t word_at(uint64_t address) const;
  void read_relocations(const ElfSection& section);
  void find_thread_pointer();

  const CodeImage& image_;
  std::vector<const ElfSection*> sections_;
  std::map<uint64_t, Slot> slots_;
  int64_t thread_pointer_ = 0;
};

}  // namespace libprof::inline v1
