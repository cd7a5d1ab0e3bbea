#include "libprof/unwind/loaded_objects.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include <array>
#include <atomic>
#include <cstring>
#include <memory>

#include "libprof/base/files.hpp"
#include "libprof/base/flat_map.hpp"
#include "libprof/base/sanitizer.hpp"

// NOLINTBEGIN(performance-no-int-to-ptr): the dynamic linker gives addresses as numbers
namespace libprof::inline v1 {
namespace {

/// An open-addressing table by fingerprint, in which an object's number is its slot.
constinit std::array<std::atomic<const KnownObject*>, 4096> known_objects{};
/// The executable, this library and the C library, which cannot be unloaded while this code runs.
constinit std::array<std::atomic<const KnownObject*>, 3> permanent_objects{};

Bytes bytes_of_segment(const ObjectImage& image, const ElfW(Phdr) & header) {
  return {reinterpret_cast<const std::byte*>(image.bias + header.p_vaddr), header.p_memsz};
}

/// After `dlclose`, another library may get the same addresses and even the same link map. So an
/// object is known by its name, its layout and its notes, which hold the build id.
uint64_t fingerprint_of(const ObjectImage& image) {
  const std::hash<std::string_view> hash;
  uint64_t fingerprint = hash(image.name);
  for (const ElfW(Phdr) & header : image.headers)
    if (header.p_type == PT_NOTE)
      fingerprint = hash_words(fingerprint, hash(text_of(bytes_of_segment(image, header))));
    else if (header.p_type == PT_LOAD)
      fingerprint = hash_words(fingerprint, header.p_memsz);
  return fingerprint;
}

std::unique_ptr<KnownObject> describe_object(const ObjectImage& image, uint64_t fingerprint) {
  auto object = std::make_unique<KnownObject>();
  object->fingerprint = fingerprint;
  object->image = image;
  const std::string name = *image.name ? image.name : "/proc/self/exe";
  object->path =
      image.contains(getauxval(AT_SYSINFO_EHDR)) ? "[vdso]" : real_path(name).value_or(name);
  if (struct stat status{}; stat(name.c_str(), &status) == 0) object->inode = status.st_ino;
  for (const ElfW(Phdr) & header : image.headers)
    if (header.p_type == PT_LOAD)
      object->segments.push_back(header);
    else if (header.p_type == PT_NOTE && object->build_id.empty())
      object->build_id =
          build_id_in_notes(bytes_of_segment(image, header), header.p_align == 8 ? 8 : 4);
  return object;
}

const KnownObject* find_or_add_object(const ObjectImage& image) {
  const uint64_t fingerprint = fingerprint_of(image);
  const size_t slots = known_objects.size() - 1;
  for (size_t probe = 0; probe < slots; probe++) {
    const auto number = static_cast<uint32_t>(1 + (fingerprint % slots + probe) % slots);
    std::atomic<const KnownObject*>& slot = known_objects[number];
    const KnownObject* known = slot.load(std::memory_order_acquire);
    if (!known) {
      std::unique_ptr<KnownObject> fresh = describe_object(image, fingerprint);
      fresh->number = number;
      annotate_release(&known_objects);
      if (slot.compare_exchange_strong(known, fresh.get())) return fresh.release();
    }
    if (known->fingerprint == fingerprint) return known;
  }
  return nullptr;
}

}  // namespace

#ifdef DLFO_EH_SEGMENT_TYPE
std::optional<ObjectImage> image_at(uint64_t address) {
  dl_find_object found;
  if (_dl_find_object(reinterpret_cast<void*>(address), &found) != 0) return std::nullopt;
  ObjectImage image{.start = reinterpret_cast<uintptr_t>(found.dlfo_map_start),
                    .end = reinterpret_cast<uintptr_t>(found.dlfo_map_end),
                    .bias = found.dlfo_link_map->l_addr,
                    .name = found.dlfo_link_map->l_name};
  if (!*image.name) {
    // An executable's segments may lie apart, and then the range is that of only one.
    image.headers = {reinterpret_cast<const ElfW(Phdr)*>(getauxval(AT_PHDR)), getauxval(AT_PHNUM)};
  } else if (const auto* elf = static_cast<const ElfW(Ehdr)*>(found.dlfo_map_start);
             std::memcmp(elf->e_ident, ELFMAG, SELFMAG) == 0 &&
             elf->e_phoff + elf->e_phnum * sizeof(ElfW(Phdr)) <= 4096) {
    image.headers = {reinterpret_cast<const ElfW(Phdr)*>(image.start + elf->e_phoff), elf->e_phnum};
  }
  return image;
}
#else
// Before glibc 2.35 there is only this way, which takes the dynamic linker's lock.
std::optional<ObjectImage> image_at(uint64_t address) {
  ObjectImage result{.start = address};
  const auto search = [](dl_phdr_info* object, size_t, void* data) {
    ObjectImage& image = *static_cast<ObjectImage*>(data);
    const std::span headers{object->dlpi_phdr, object->dlpi_phnum};
    for (const ElfW(Phdr) & header : headers)
      if (const uint64_t start = object->dlpi_addr + header.p_vaddr;
          header.p_type == PT_LOAD && image.start - start < header.p_memsz) {
        image = {start, start + header.p_memsz, object->dlpi_addr, object->dlpi_name, headers};
        return 1;
      }
    return 0;
  };
  return dl_iterate_phdr(search, &result) ? std::optional{result} : std::nullopt;
}
#endif

NumberedImage numbered_image_at(uint64_t address) {
  for (const auto& slot : permanent_objects)
    if (const KnownObject* object = slot.load(std::memory_order_acquire);
        object && object->image.contains(address))
      return {object->image, object->number};
  const std::optional<ObjectImage> image = image_at(address);
  const KnownObject* object = image ? find_or_add_object(*image) : nullptr;
  if (!object) return {};
  const bool is_permanent[] = {!*image->name,
                               image->contains(reinterpret_cast<uintptr_t>(&fingerprint_of)),
                               image->contains(reinterpret_cast<uintptr_t>(&getauxval))};
  for (size_t index = 0; index < permanent_objects.size(); index++)
    if (is_permanent[index] && object->image.start == image->start)
      permanent_objects[index].store(object, std::memory_order_release);
  return {*image, object->number};
}

const KnownObject& known_object(uint32_t number) {
  annotate_acquire(&known_objects);
  return *known_objects[number].load(std::memory_order_acquire);
}

}  // namespace libprof::inline v1
// NOLINTEND(performance-no-int-to-ptr)
