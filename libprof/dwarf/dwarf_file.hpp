#pragma once

#include <memory>
#include <string>
#include <vector>

#include "libprof/elf/elf_file.hpp"

struct Dwarf;

namespace libprof::inline v1 {

/// libdw's handle for debug information. libdw is given an image in memory, so it neither inflates
/// sections with zlib nor maps or opens a file. One thread at a time may use it, and it must not
/// outlive the ElfFiles that it was opened from.
class DwarfFile {
 public:
  enum class Parts {
    functions,  // their names and ranges; `load_lines` adds the line tables
    all,
  };
  struct NamedBytes {
    std::string name;
    Bytes bytes;
  };

  /// `shared` is the file that dwz moved common entries to, or null. Null if the information cannot
  /// be read, which is then the file's `damage`.
  static std::unique_ptr<DwarfFile> open(const ElfFile& file, const ElfFile* shared, Parts parts);
  /// From copies of these sections. `file` gives the word size and the machine.
  static std::unique_ptr<DwarfFile> assemble(const ElfFile& file,
                                             const std::vector<NamedBytes>& sections);

  Dwarf* get() const { return dwarf_.get(); }
  const ElfFile& file() const { return file_; }
  /// Empty if it is not in the image.
  Bytes section(std::string_view name) const;
  void load_lines();

  explicit DwarfFile(const ElfFile& file) : file_(file) {}

 private:
  struct Piece {
    std::string name;
    uint64_t size = 0;
    std::span<std::byte> bytes;
  };

  void lay_out();
  void begin();

  const ElfFile& file_;
  std::vector<Piece> pieces_;
  MemoryMap image_;
  bool has_lines_ = false;
  std::unique_ptr<DwarfFile> shared_;
  ElfHandle elf_{nullptr, nullptr};
  std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_{nullptr, nullptr};
};

}  // namespace libprof::inline v1
