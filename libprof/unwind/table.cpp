#include "libprof/unwind/table.hpp"

#include <elf.h>

#include <algorithm>

#include <libprof/error.hpp>

#include "libprof/symbols/binary.hpp"

namespace libprof::inline v1 {
namespace {

LinkedBytes linked(const SectionBytes& section) { return {section.bytes, section.address}; }

/// At `mov $15, %rax; syscall`, or in the byte before, where a return address is looked up.
bool is_in_signal_return(const UnwindTable& table, uint64_t position) {
  static constexpr std::string_view trampoline{"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9};
  for (const uint64_t start : {position + 1, position, position - 7}) {
    std::array<uint8_t, trampoline.size()> code{};
    table.read_code(start, code);
    if (text_of(std::as_bytes(std::span{code})) == trampoline) return true;
  }
  return false;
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

std::optional<std::pair<Fde, const FrameSection*>> UnwindTable::fde_at(uint64_t address) const {
  for (const auto section : {&UnwindTable::eh_frame, &UnwindTable::debug_frame}) {
    const FrameSection& frames = (this->*section)();
    if (const auto fde = frames.entry_from(address); fde && address - fde->start < fde->size)
      return std::pair{*fde, &frames};
  }
  return std::nullopt;
}

std::optional<FrameRow> UnwindTable::row(uint64_t position, uint16_t machine) const {
  const ElfFile* elf = binary_.elf();
  if (!elf || elf->machine() != machine || !elf->is_64_bit()) return std::nullopt;
  const auto address = elf->address_of(position);
  const auto found = address ? fde_at(*address) : std::nullopt;
  return found ? row_at(found->first, found->second->section(), *address) : std::nullopt;
}

UnwindTable::CodeKind UnwindTable::classify(uint64_t position) const {
  const ElfFile* elf = binary_.elf();
  if (!elf || !elf->is_64_bit()) return CodeKind::unknown;
  if (elf->machine() == EM_X86_64 && is_in_signal_return(*this, position))
    return CodeKind::signal_return;
  const auto address = elf->address_of(position);
  if (!address) return CodeKind::unknown;
  if (is_stub(position)) return CodeKind::stub;
  if (elf->entry() != 0 && *address - elf->entry() < entry_code_size) {
    const auto before = eh_frame().entry_from(*address);
    if (!before || before->start < elf->entry()) return CodeKind::entry_point;
  }
  return CodeKind::unknown;
}

std::optional<FunctionRange> UnwindTable::function_at(uint64_t position) const {
  const ElfFile* elf = binary_.elf();
  const auto address = elf ? elf->address_of(position) : std::nullopt;
  const auto found = address ? fde_at(*address) : std::nullopt;
  if (!found) return std::nullopt;
  return FunctionRange{position - (*address - found->first.start), found->first.size};
}

bool UnwindTable::is_stub(uint64_t position) const {
  const ElfFile* elf = binary_.elf();
  const auto address = elf ? elf->address_of(position) : std::nullopt;
  if (!address) return false;
  for (const ElfSection& section : elf->sections())
    if ((section.flags & SHF_EXECINSTR) && *address - section.address < section.size)
      return section.name.starts_with(".plt") || section.name == ".iplt" ||
             section.name == ".init" || section.name == ".fini";
  return false;
}

void UnwindTable::read_code(uint64_t position, std::span<uint8_t> code) const try {
  const ElfFile* elf = binary_.elf();
  if (elf && position <= elf->size() && elf->size() - position >= code.size())
    return elf->read(position, std::as_writable_bytes(code));
  std::fill(code.begin(), code.end(), 0);
} catch (const Error&) {
  std::fill(code.begin(), code.end(), 0);
}

}  // namespace libprof::inline v1
