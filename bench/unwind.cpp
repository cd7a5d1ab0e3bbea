// The time per unwound frame, beside libdw's unwinder, on the first samples of a recording of one
// x86-64 process with raw stacks.
//
// usage: unwind RECORDING BIG_BINARY

#include <elfutils/libdwfl.h>

#include <cstdio>
#include <ctime>
#include <deque>

#include <libprof/recording.hpp>

#include "libprof/base/files.hpp"
#include "libprof/symbols/binary_store.hpp"
#include "libprof/unwind/architecture.hpp"
#include "libprof/unwind/table.hpp"

namespace {

using namespace libprof;

constexpr size_t sample_count = 2000;
constexpr size_t max_frames = 1024;

template <class Work>
double cpu_nanoseconds(Work&& work) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
  };
  const double start = now();
  work();
  return now() - start;
}

class Ours final : public CodeMap {
 public:
  void add(const MmapRecord& mapping) {
    regions_.push_back({mapping.start, mapping.start + mapping.length, mapping.file_offset,
                        &tables_.emplace_back(store_.file(std::string{mapping.path}))});
  }

  size_t count_frames(const Sample& sample) {
    unwinder_.unwind(*sample.user_registers(), *sample.user_stack(), *this, max_frames, frames_);
    return frames_.size();
  }

  std::optional<CodeRegion> find_code(uint64_t address) override {
    for (const CodeRegion& region : regions_)
      if (address >= region.start && address < region.end) return region;
    return std::nullopt;
  }

 private:
  BinaryStore store_{{.debuginfod = false}};
  std::deque<UnwindTable> tables_;
  std::vector<CodeRegion> regions_;
  Unwinder unwinder_{UnwindMachine::x86_64};
  std::vector<UnwoundFrame> frames_;
};

class Libdw {
 public:
  ~Libdw() { dwfl_end(session_); }

  void add(const MmapRecord& mapping) {
    const std::string path{mapping.path};
    const auto elf = ElfFile::try_open(path);
    for (const ElfSegment& segment : elf->segments())
      if (segment.executable)
        dwfl_report_elf(session_, path.c_str(), path.c_str(), -1,
                        mapping.start - mapping.file_offset + segment.offset - segment.address,
                        true);
  }

  void attach() {
    static const Dwfl_Thread_Callbacks callbacks{
        .next_thread = [](Dwfl*, void*, void**) { return 0; },
        .get_thread = [](Dwfl*, pid_t, void* self, void** thread) { return !!(*thread = self); },
        .memory_read = read_memory,
        .set_initial_registers = set_registers};
    dwfl_report_end(session_, nullptr, nullptr);
    dwfl_attach_state(session_, nullptr, 1, &callbacks, this);
  }

  size_t count_frames(const Sample& sample) {
    registers_ = *sample.user_registers();
    memory_ = {*registers_.get(7), sample.user_stack()->bytes};
    size_t count = 0;
    const auto on_frame = [](Dwfl_Frame*, void* frames) -> int {
      return ++*static_cast<size_t*>(frames) < max_frames ? DWARF_CB_OK : DWARF_CB_ABORT;
    };
    dwfl_getthread_frames(session_, 1, on_frame, &count);
    return count;
  }

 private:
  static bool read_memory(Dwfl*, Dwarf_Addr address, Dwarf_Word* word, void* self) {
    const auto value = static_cast<Libdw*>(self)->memory_.read(address);
    *word = value.value_or(0);
    return value.has_value();
  }

  static bool set_registers(Dwfl_Thread* thread, void* self) {
    const auto numbers = architecture_of(UnwindMachine::x86_64).sampled;
    Dwarf_Word words[17] = {};
    for (unsigned bit = 0; bit < numbers.size(); bit++)
      if (numbers[bit] < std::size(words))
        words[numbers[bit]] = static_cast<Libdw*>(self)->registers_.get(bit).value_or(0);
    return dwfl_thread_state_registers(thread, 0, std::size(words), words);
  }

  static constexpr Dwfl_Callbacks no_debug_files{
      .find_debuginfo = [](Dwfl_Module*, void**, const char*, Dwarf_Addr, const char*, const char*,
                           GElf_Word, char**) { return -1; }};

  Dwfl* session_ = dwfl_begin(&no_debug_files);
  Registers registers_;
  StackMemory memory_{0, {}};
};

template <class Peer>
double time_per_frame(Peer& unwinder, const std::vector<OwnedRecord>& samples, size_t& frames) {
  frames = 0;
  const double time = cpu_nanoseconds([&] {
    for (const OwnedRecord& record : samples) frames += unwinder.count_frames(*record->sample());
  });
  return time / frames;
}

void compare_first_rule(const std::string& path) {
  BinaryStore store{{.debuginfod = false}};
  const auto elf = ElfFile::try_open(path);
  const Descriptor descriptor = open_regular_file(path);
  bool found = false;
  const double ours = cpu_nanoseconds([&] {
    const UnwindTable table{store.file(path)};
    found = table.row(*elf->offset_of(elf->entry()), elf->machine()).has_value();
  });
  const double theirs = cpu_nanoseconds([&] {
    Elf* file = elf_begin(descriptor.get(), ELF_C_READ_MMAP, nullptr);
    Dwarf_Frame* frame = nullptr;
    found &= dwarf_cfi_addrframe(dwarf_getcfi_elf(file), elf->entry(), &frame) == 0;
  });
  if (found)
    std::printf("| the first unwind rule of %s | %.0f µs | libdw %.0f µs | %.2f× |\n",
                path.substr(path.rfind('/') + 1).c_str(), ours / 1e3, theirs / 1e3, theirs / ours);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  Ours ours;
  Libdw theirs;
  std::vector<OwnedRecord> samples;
  for (const Record& record : Recording{argv[1]}) {
    if (const auto map = record.mmap(); map && map->pid != -1 && map->executable &&
                                        map->path.starts_with("/") &&
                                        ElfFile::try_open(std::string{map->path})) {
      ours.add(*map);
      theirs.add(*map);
    }
    if (const auto sample = record.sample(); sample && !sample->user_registers()->values.empty())
      samples.emplace_back(record);
    if (samples.size() == sample_count) break;
  }
  theirs.attach();
  for (const char* pass : {"while rules are loaded", "afterwards"}) {
    size_t our_frames = 0;
    size_t their_frames = 0;
    const double our_time = time_per_frame(ours, samples, our_frames);
    const double their_time = time_per_frame(theirs, samples, their_frames);
    if (their_frames == 0) return std::fprintf(stderr, "libdw: %s\n", dwfl_errmsg(-1)), 1;
    std::printf(
        "| one unwound frame, %s | %.0f ns (%zu frames) | libdw %.0f ns (%zu frames) | %.0f× |\n",
        pass, our_time, our_frames, their_time, their_frames, their_time / our_time);
  }
  compare_first_rule(argv[2]);
}
