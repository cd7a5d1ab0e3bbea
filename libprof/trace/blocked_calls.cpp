#include <unistd.h>

#include "libprof/base/files.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/trace/source.hpp"

namespace libprof::inline v0 {
namespace {

/// procfs does not say which ABI the number is of, but the instruction that made the call does.
bool follows_native_call(const std::string& task, uint64_t address) {
#ifdef __x86_64__
  constexpr std::string_view instruction = "\x0f\x05";
#else
  constexpr std::string_view instruction{"\x01\x00\x00\xd4", 4};
#endif
  const Descriptor memory = open_regular_file(task + "/mem");
  std::string found(instruction.size(), '\0');
  return pread(memory.get(), found.data(), found.size(),
               static_cast<off_t>(address - found.size())) > 0 &&
         found == instruction;
}

}  // namespace

std::vector<TraceEntry> blocked_calls(const Places& places) {
  std::vector<TraceEntry> entries;
  for (const Place& place : places.threads()) {
    const std::string task = str_format("/proc/{}/task/{}", place.pid, place.tid);
    const std::string text = read_value(task + "/syscall").value_or("");
    // The number, the arguments, the stack pointer and the instruction pointer.
    const std::vector<std::string_view> words = split(text, ' ');
    if (words.size() != trace_arguments + 3 ||
        !follows_native_call(task, parse_integer<uint64_t>(words.back()).value_or(0)))
      continue;
    TraceEntry entry{{.kind = trace_entry,
                      .number = parse_integer<int>(words[0]).value_or(-1),
                      .pid = place.pid,
                      .tid = place.tid}};
    for (size_t index = 0; index < trace_arguments; ++index)
      entry.arguments[index] = parse_integer<uint64_t>(words[index + 1]).value_or(0);
    read_value(task + "/comm").value_or("").copy(entry.comm, sizeof entry.comm);
    entries.push_back(entry);
  }
  return entries;
}

}  // namespace libprof::inline v0
