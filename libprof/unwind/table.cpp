#include "libprof/unwind/table.hpp"

#include <elf.h>

#include <libprof/error.hpp>

#include "libprof/symbols/binary.hpp"

namespace libprof::inline v1 {
namespace {

// glibc's _start and _dl_start_user fit. Old linkers give a library the start of its text as an
// entry point, and the first call there comes later than this.
constexpr uint64_t entry_code_size = 0x50;

LinkedBytes linked(const SectionBytes& section) { return {section.bytes, section.address}; }

/// Zeros if the file does not have them.
template <size_t size>
std::array<uint8_t, size> code_at(const ElfFile& elf, uint64_t position) {
  std::array<uint8_t, size> code{};
  if (position > elf.size() || elf.size() - position < size) return code;
  try {
    elf.read(position, std::as_writable_bytes(std::span{code}));
  } catch (const Error&) {
    return {};
  }
  return code;
}

bool is_in_stub(const ElfFile& elf, uint64_t address) {
  for (const ElfSection& section : elf.sections())
    if ((section.flags & SHF_EXECINSTR) && address - section.address < section.size)
      return section.name.starts_with(".plt") || section.name == ".iplt" ||
             section.name == ".init" || section.name == ".fini";
  return false;
}

/// At `mov $15, %rax; syscall`, or in the byte before, where a return address is looked up.
bool is_in_signal_return(const ElfFile& elf, uint64_t position) {
  static constexpr std::string_view trampoline{"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9};
  if (elf.machine() != EM_X86_64) return false;
  for (const uint64_t start : {position + 1, position, position - 7}) {
    const auto code = code_at<trampoline.size()>(elf, start);
    if (text_of(std::as_bytes(std::span{code})) == trampoline) return true;
  }
  return false;
}

/// Of `call *operand`, from its opcode on; 0 for another instruction.
size_t indirect_call_size(uint8_t opcode, uint8_t modrm, uint8_t sib) {
  if (opcode != 0xff || (modrm >> 3 & 7) != 2) return 0;
  const unsigned mode = modrm >> 6;
  if (mode == 3) return 2;
  const bool has_sib = (modrm & 7) == 4;
  const bool is_absolute = mode == 0 && ((has_sib ? sib : modrm) & 7) == 5;
  return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || is_absolute ? 4 : 0);
}

std::optional<FrameRow> row_in(const FrameSection& frames, uint64_t address) {
  const auto entry = frames.entry_from(address);
  if (!entry || address - entry->start >= entry->size) return std::nullopt;
  return row_at(*entry, frames.section(), address);
}

}  // namespace

const FrameSection& UnwindTable::eh_frame() const {
  eh_frame_once_.run([&] {
    if (const ElfFile* elf = binary_.elf())
      eh_frame_ = {FrameSection::Format::eh_frame, linked(elf->section(".eh_frame")),
                   linked(elf->section(".eh_frame_hdr"))};
  });
  return eh_frame_;
}

const FrameSection& UnwindTable::debug_frame() const {
  debug_frame_once_.run([&] {
    debug_frame_ = {FrameSection::Format::debug_frame, linked(binary_.section(".debug_frame"))};
  });
  return debug_frame_;
}

std::optional<FrameRow> UnwindTable::row(uint64_t position, uint16_t machine) const {
  const ElfFile* elf = binary_.elf();
  if (!elf || elf->machine() != machine || !elf->is_64_bit()) return std::nullopt;
  const auto address = elf->address_of(position);
  if (!address) return std::nullopt;
  if (auto found = row_in(eh_frame(), *address)) return found;
  return row_in(debug_frame(), *address);
}

UnwindTable::Undescribed UnwindTable::classify(uint64_t position) const {
  const ElfFile* elf = binary_.elf();
  if (!elf || !elf->is_64_bit()) return Undescribed::unknown;
  if (is_in_signal_return(*elf, position)) return Undescribed::signal_return;
  const auto address = elf->address_of(position);
  if (!address) return Undescribed::unknown;
  if (is_in_stub(*elf, *address)) return Undescribed::stub;
  if (elf->entry() != 0 && *address - elf->entry() < entry_code_size) {
    const auto before = eh_frame().entry_from(*address);
    if (!before || before->start < elf->entry()) return Undescribed::entry_point;
  }
  return Undescribed::unknown;
}

bool UnwindTable::follows_call(uint64_t position) const {
  constexpr size_t longest = 7;
  const ElfFile* elf = binary_.elf();
  if (!elf) return false;
  const auto code = code_at<longest + 1>(*elf, position - longest);
  if (code[longest - 5] == 0xe8) return true;
  for (size_t at = 0; at + 2 <= longest; at++)
    if (indirect_call_size(code[at], code[at + 1], code[at + 2]) == longest - at) return true;
  return false;
}

}  // namespace libprof::inline v1
