#pragma once

#include <libprof/replay.hpp>

#include "libprof/elf/elf_file.hpp"
#include "libprof/replay/frames.hpp"
#include "libprof/replay/threads.hpp"
#include "libprof/symbols/binary_store.hpp"

namespace libprof::inline v1 {

/// The recorded machine at the current record: its threads, and what its addresses stand for.
class ReplayedMachine {
 public:
  /// `features`, which must outlive it, is null for this machine as it runs.
  ReplayedMachine(const ReplayOptions& options, const RecordingOrigin& origin,
                  const HeaderFeatures* features);

  static ReplayedMachine& of(Replay& replay);

  /// For any record but a sample. Throws if it is damaged.
  void apply(const Record& record);

  /// The thread that a sample was taken in.
  ReplayedThread& sampled_thread(int32_t pid, int32_t tid, CpuMode mode, uint64_t time) {
    ReplayedThread& thread = threads_.find(pid, tid);
    time_ = time;
    if (thread.space->in_exec() && mode == CpuMode::user) [[unlikely]] {
      thread.space->finish_exec();
      threads_.touch(*thread.space);
    }
    return thread;
  }

  const InternedFrame& frame_at(const AddressSpace& process, CpuMode mode, uint64_t address,
                                bool is_return_address) {
    if (mode != CpuMode::user && mode != CpuMode::kernel) [[unlikely]]
      return frames_.intern(mode == CpuMode::guest_kernel ? unmapped_kernel_ : unmapped_, address,
                            false);
    const AddressSpace& space = mode == CpuMode::user ? process : kernel_;
    const uint64_t tag = space.version * 2 + is_return_address;
    CacheEntry& entry = cache_entry(address, tag);
    if (entry.address == address && entry.tag == tag) [[likely]]
      return *entry.frame;
    return look_up(space, address, is_return_address, entry);
  }

  /// For a binary that no process maps. It must outlive the machine.
  const InternedFrame& frame_in(Binary& binary, uint64_t position) {
    return frames_.intern(frames_.module_of(binary), position, false);
  }

  /// For a `frame_at` of a sampled user address that is soon to come.
  void prefetch(const AddressSpace& process, uint64_t address) {
    const CacheEntry& entry = cache_entry(address, process.version * 2);
    __builtin_prefetch(&entry.address);
    __builtin_prefetch(&entry.frame);
  }

  /// For an address that comes without a mode.
  CpuMode mode_of(const AddressSpace& process, uint64_t address) const;

  ThreadTable& threads() { return threads_; }
  const FrameTable& frames() const { return frames_; }

 private:
  static constexpr unsigned cache_bits = 16;
  struct CacheEntry {
    uint64_t address = 0;
    uint64_t tag = 0;
    const InternedFrame* frame = nullptr;
  };

  CacheEntry& cache_entry(uint64_t address, uint64_t tag) {
    auto* entries = reinterpret_cast<CacheEntry*>(cache_.bytes().data());
    return entries[(address + tag) * 0x9e3779b97f4a7c15 >> (64 - cache_bits)];
  }
  const InternedFrame& look_up(const AddressSpace& space, uint64_t address, bool is_return_address,
                               CacheEntry& entry);
  void map(MmapRecord record, CpuMode mode);
  void add_kernel_symbol(const KsymbolRecord& symbol, uint64_t time);
  Bytes listed_build_id(std::string_view path);

  BinaryStore binaries_;
  FrameTable frames_;
  ThreadTable threads_;
  AddressSpace kernel_;
  Module& unmapped_;
  Module& unmapped_kernel_;
  uint64_t kernel_start_ = uint64_t{1} << 63;
  const HeaderFeatures* features_;
  std::unordered_map<std::string, size_t> listed_build_ids_;
  size_t build_ids_seen_ = 0;
  bool jit_is_timed_;
  uint64_t time_ = 0;
  MemoryMap cache_ = allocate_pages(sizeof(CacheEntry) << cache_bits);  // few are touched at first
};

}  // namespace libprof::inline v1
