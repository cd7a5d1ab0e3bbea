#pragma once

// The executable and the shared libraries of this process, as the dynamic linker has them. Nothing
// here takes a lock, so it works in a forked child whatever the other threads were doing.

#include <link.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "libprof/elf/build_id.hpp"

namespace libprof::inline v1 {

/// Where an ELF object is loaded now. It lasts until the object is unloaded.
struct ObjectImage {
  uint64_t start = 0;
  uint64_t end = 0;
  /// What was added to the addresses that it was linked for.
  uint64_t bias = 0;
  /// Empty for the executable.
  const char* name = "";
  std::span<const ElfW(Phdr)> headers;

  bool contains(uint64_t address) const { return address - start < end - start; }
};

std::optional<ObjectImage> image_at(uint64_t address);

/// What it takes to find an object's file, also after it was unloaded. It is never freed, and
/// serves again if the same file is loaded again, at whatever address.
struct KnownObject {
  /// From 1.
  uint32_t number = 0;
  uint64_t fingerprint = 0;
  std::string path;
  BuildIdBytes build_id;
  uint64_t inode = 0;
  std::vector<ElfW(Phdr)> segments;
  /// As it was first seen.
  ObjectImage image;
};

/// An image, and the number of its KnownObject. The number is 0 for memory that the dynamic linker
/// does not know, and once 4,095 different files have been met.
struct NumberedImage {
  ObjectImage image;
  uint32_t number = 0;
};
/// The address must stay mapped during the call, as that of a live frame does.
NumberedImage numbered_image_at(uint64_t address);

/// For a number other than 0 that `numbered_image_at` gave.
const KnownObject& known_object(uint32_t number);

}  // namespace libprof::inline v1
