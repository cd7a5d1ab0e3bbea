#include "test/fuzz/targets.hpp"

#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <sstream>

#include <libprof/event.hpp>
#include <libprof/metric.hpp>
#include <libprof/recording_text.hpp>
#include <libprof/report.hpp>
#include <libprof/script.hpp>
#include <libprof/types.hpp>

#include "libprof/base/files.hpp"
#include "libprof/binary/elf_file.hpp"
#include "libprof/binary/jit_formats.hpp"
#include "test/support/machines.hpp"
#include "test/support/made_recording.hpp"
#include "test/support/recorded.hpp"
#include "test/unwind/listed_code.hpp"

namespace libprof::test {
namespace {

Bytes bytes_in(std::string_view text) { return std::as_bytes(std::span{text}); }

void check(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "does not hold: " << what << '\n';
  std::abort();
}

/// The input, as a file in memory.
class InputFile {
 public:
  explicit InputFile(std::string_view input) { write_all(file_.get(), bytes_in(input), "input"); }
  std::string path() const { return "/proc/self/fd/" + std::to_string(file_.get()); }

 private:
  Descriptor file_{memfd_create("input", MFD_CLOEXEC)};
};

/// An empty machine, so that no path in an input leads anywhere.
SymbolOptions no_files() {
  static const ScratchFolder root;
  return {.symfs = root.path(),
          .cache_folder = "",
          .debug_folders = {},
          .debuginfod = false,
          .procfs = root.path(),
          .sysfs = root.path()};
}

void parse_recording(std::string_view input) {
  const InputFile file{input};
  Recording recording{file.path()};
  std::ostringstream out;
  out << header_text(recording, HeaderDetail::full)
      << events_text(recording.events(), EventDetail::attrs);
  // The size chooses the consumer, which leaves the input an ordinary recording.
  const size_t consumer = input.size() / 8 % 5;
  if (consumer == 0) {
    const Profile profile{recording, {.symbols = no_files(), .background_threads = false}};
    write_report(out, profile, {.background_threads = false});
  } else if (consumer == 1) {
    out << record_counts_text(recording);
  } else {
    const bool all = consumer == 2;
    write_script(out, recording,
                 {.symbols = no_files(),
                  .json = consumer == 3,
                  .background_threads = false,
                  .task_events = all,
                  .mmap_events = all,
                  .switch_events = all,
                  .lost_events = all,
                  .namespace_events = all,
                  .cgroup_events = all,
                  .raw_records = all});
  }
  recording.warnings();
}

std::vector<std::string> recording_seeds() {
  MadeRecording made;
  made.fork({101, MadeRecording::pid, 101, MadeRecording::pid});
  made.sample({"main", "parse", "parse", "scan"});
  made.sample({"main", "print"}, 3, 101);
  made.exit(101, 101);
  std::vector<std::string> seeds{contents_of(made.save())};
  const ScratchFolder folder;
  for (const char* flags :
       {"-e page-faults -c 20 -g -d -W --sample-cpu --switch-events", "-e page-faults -c 20 -z",
        "-e page-faults -c 30 --call-graph dwarf,256 --intr-regs", "-e {page-faults,dummy}:S -c 20",
        "-e page-faults,minor-faults -c 20 --namespaces -s", "-e sched:sched_process_exec",
        "-e syscalls:sys_enter_mmap"})
    for (const std::string& output : {folder / "file", std::string{"-"}}) {
      const Outcome outcome =
          run_tool("record", words_of(str_format("-qN {} -o {} true", flags, output)));
      if (outcome.status == 0) seeds.push_back(output == "-" ? outcome.out : contents_of(output));
    }
  return seeds;
}

void parse_event_string(std::string_view input) {
  static const MadeSysfs trees[2];
  static const PmuCatalog catalogs[] = {(trees[0].make_server(), trees[0].catalog()),
                                        (trees[1].make_hybrid(), trees[1].catalog())};
  const ParseOptions options{.suggest = input.size() % 8 == 0, .tracefs = no_files().symfs};
  const PmuCatalog& pmus = catalogs[input.find("_core") != std::string_view::npos];
  for (const Event& event : parse_events(input, pmus, options)) {
    check(!event.to_string().empty(), "an event prints");
    for (const Encoding& encoding : event.encodings()) to_string(encoding.attr);
  }
}

std::vector<std::string> event_string_seeds() {
  return {"cycles:ukpp,instructions:GHIDe,r1a8,L1-dcache-load-misses,duration_time",
          "name{cpu/event=0x3c,umask=1,inv,name='a b',period=1000/u,cs}:SW",
          "cpu-clock/freq=99,call-graph=dwarf,stack-size=512,max-stack=4,no-inherit,overwrite/",
          "mem:0x1000/8:rw,1:2,uncore_imc*/event=4/,cpu/config1=3,branch_type=any,cpu=0-1/",
          "{cpu_core/event=1/,cycles},cpu_atom/cycles/P"};
}

void parse_formula(std::string_view input) {
  const Formula formula{input};
  formula.names();
  formula.evaluate([](const std::string& name) {
    return name.size() % 7 ? std::optional{name.size() * 1e18 - 3e18} : std::nullopt;
  });
}

std::vector<std::string> formula_seeds() {
  return {"100 * (a - b) / max(c, 1e3) % 7", "d_ratio(cpu@event\\=0x3c@, min(x.y, -2.5))",
          "a / 2 if #smt_on & b > 1 | c < 2 ^ d else source_count(e) + has_event(f)"};
}

void parse_jit(std::string_view input) {
  CodeHistory history{SymbolOptions{}};
  JitDumpReader dump{input.size() % 2 == 0};
  // As a runtime's file is read while it grows.
  size_t taken = 0;
  for (const size_t end : {input.size() / 2, input.size()}) {
    const Bytes bytes = bytes_in(input.substr(taken, end - taken));
    taken += input.starts_with("DTiJ") ? dump.read(bytes, history)
                                       : read_perf_map(bytes, end == input.size(), history);
    check(taken <= end, "a reader takes no more than it is given");
    for (uint64_t address = 0x1000; address < 0x1100; address += 0x18) history.find(address, 5);
  }
}

std::vector<std::string> jit_seeds() {
  std::string dump;
  const auto put = [&](auto... values) {
    (dump.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  };
  put(0x4a695444, 1, 40, EM_X86_64, 0, 100, 1UL, 0UL);
  put(2, 56, 2UL, 0x1000UL, 1UL, 0x1004UL, 7, 0, 0x736a2e61UL);              // lines
  put(0, 72, 3UL, 100, 100, 0x1000UL, 0x1000UL, 8UL, 1UL, 0x6e7566UL, 0UL);  // code
  put(1, 64, 4UL, 100, 100, 0x1080UL, 0x1000UL, 0x1080UL, 8UL, 1UL);         // a move
  put(3, 16, 9UL);                                                           // the end
  return {dump, "1000 20 LazyCompile:*parse a.js:1\r\n0x1010 0x40 newer name\n\n10c0 0 empty"};
}

/// The input is a whole binary, whose bytes are also the stack.
void parse_unwind_rules(std::string_view input) {
  constexpr uint64_t start = 0x400000;
  constexpr uint64_t stack = 0x7000;
  const InputFile file{input};
  ListedCode code;
  code.add(start, start + 0x1000, 0, file.path());
  const bool arm = input.size() > 18 && static_cast<uint8_t>(input[18]) == EM_AARCH64;
  const UnwindMachine machine = arm ? UnwindMachine::arm64 : UnwindMachine::x86_64;
  Unwinder unwinder{machine};
  std::vector<uint64_t> words;
  for (uint64_t word = 0; word < 64; word++)
    words.push_back(word % 2 ? start + 0xb0 + word * 3 : stack + word * 8 + 16);
  std::vector<UnwoundFrame> frames;
  for (uint64_t offset = 0x70; offset < 0x170; offset += 5) {
    std::vector<uint64_t> registers(arm ? 33 : 17, stack + 16);
    registers[arm ? 31 : 7] = stack;
    registers[arm ? 32 : 8] = start + offset;
    unwinder.unwind({PERF_SAMPLE_REGS_ABI_64, unwind_register_mask(machine),
                     PackedSpan<uint64_t>{std::as_bytes(std::span{registers})}},
                    {std::as_bytes(std::span{words}), words.size() * 8}, code, 40, frames);
    check(frames.size() <= 40, "a walk keeps to its limit");
  }
  const Symbolizer names = Symbolizer::of_file(
      file.path(), {.cache_folder = "", .debug_folders = {}, .debuginfod = false});
  for (uint64_t offset = 0x70; offset < 0x170; offset += 0x20) names.locate_symbol(start + offset);
}

std::vector<std::string> unwind_seeds() {
  std::vector<std::string> seeds;
  for (const std::string flags : {"-Wl,--eh-frame-hdr", "-DDEBUG_FRAME"}) {
    const std::string binary = contents_of(
        workload("unwind_rules.S", "cc -nostdlib -static -Wl,-n,--build-id=none " + flags));
    for (const int machine : {EM_X86_64, EM_AARCH64})
      seeds.emplace_back(binary)[18] = static_cast<char>(machine);
  }
  return seeds;
}

/// The input is BTF, and also the value of each of its types.
void print_values(std::string_view input) {
  const InputFile file{input};
  for (const Type& type : Types::of(file.path(), {.format = TypeOptions::Format::btf}).all()) {
    type.format(bytes_in(input), {.indent = true});
    type.format(bytes_in(input.substr(input.size() - 11)), {.skip_zeros = true});
    type.layout({.expand = input.size() % 2 == 0});
    for (const Field& field : type.fields_at(input.size() % 24, 8)) {
      field.read(bytes_in(input));
      type.find_field(field.path());
    }
  }
}

std::vector<std::string> value_seeds() {
  const auto object = ElfFile::open(workload("layouts.c", "gcc -c -gbtf"));
  const Bytes types = object->section(".BTF").bytes;
  return {{reinterpret_cast<const char*>(types.data()), types.size()}};
}

}  // namespace

const std::vector<FuzzTarget>& fuzz_targets() {
  static const std::vector<FuzzTarget> targets{
      {"recording", parse_recording, recording_seeds},
      {"events", parse_event_string, event_string_seeds},
      {"formula", parse_formula, formula_seeds},
      {"jit", parse_jit, jit_seeds},
      {"unwind", parse_unwind_rules, unwind_seeds},
      {"values", print_values, value_seeds},
  };
  return targets;
}

}  // namespace libprof::test
