#include "libprof/stack_counter/own_frames.hpp"

#include <unistd.h>

#include <bit>

#include "libprof/base/worker.hpp"
#include "libprof/unwind/loaded_objects.hpp"
#include "libprof/unwind/own_stack.hpp"

namespace libprof::inline v1 {

void OwnFrameResolver::run(const ReplayOptions& options,
                           const std::function<void(OwnFrameResolver&)>& use) {
  Worker{"libprof-names", Worker::PrivateTable{}}.run([&] {
    OwnFrameResolver resolver{options};
    use(resolver);
  });
}

const InternedFrame& OwnFrameResolver::resolve(uint64_t own_frame) {
  const InternedFrame*& resolved = resolved_[own_frame];
  if (resolved) return *resolved;
  const auto frame = std::bit_cast<OwnFrame>(own_frame);
  // An address in no object is generated code, which a JIT map may name.
  MmapRecord mapping{.pid = getpid(), .tid = getpid(), .start = frame.address, .path = "//anon"};
  uint64_t position = frame.address;
  if (frame.object != 0) {
    const KnownObject& object = known_object(frame.object);
    mapping.path = object.path;
    mapping.build_id = object.build_id;
    mapping.inode = object.inode;
    for (const ElfW(Phdr) & segment : object.segments) {
      if (frame.address - frame.is_return_address - segment.p_vaddr >= segment.p_memsz) continue;
      // The exact range lets a file that was deleted be opened through /proc/PID/map_files.
      const uint64_t in_page = segment.p_vaddr % page_size();
      mapping.start = object.image.bias + segment.p_vaddr - in_page;
      mapping.length = (in_page + segment.p_filesz + page_size() - 1) / page_size() * page_size();
      mapping.file_offset = segment.p_offset - in_page;
      position = frame.address - segment.p_vaddr + segment.p_offset;
    }
  }
  resolved =
      &machine_.frames().intern(machine_.module_of(mapping), position, frame.is_return_address);
  return *resolved;
}

}  // namespace libprof::inline v1
