#include <unistd.h>

#include <climits>

#include "libprof/base/files.hpp"
#include "libprof/base/format.hpp"
#include "libprof/base/text.hpp"
#include "libprof/syscalls/source.hpp"

namespace libprof::inline v1 {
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

template <class T>
void append_bytes_of(std::string& record, const T& value) {
  record += text_of(std::as_bytes(std::span{&value, 1}));
}

void append_file_piece(std::string& record, const std::string& task, uint32_t fd) {
  std::string path(PATH_MAX, '\0');
  const ssize_t size = readlink(str_format("{}/fd/{}", task, fd).c_str(), path.data(), path.size());
  if (size <= 0) return;
  append_bytes_of(record,
                  TracePiece{fd, static_cast<__u32>(sizeof(TraceFile) + size), trace_piece_file});
  append_bytes_of(record, TraceFile{.state = trace_file_spelt});
  record.append(path, 0, size).append(-size & 7, '\0');
}

}  // namespace

std::string blocked_call(const Place& thread, const Signatures& signatures) {
  const std::string task = str_format("/proc/{}/task/{}", thread.pid, thread.tid);
  const std::string text = read_value(task + "/syscall").value_or("");
  // The number, the arguments, the stack pointer and the instruction pointer.
  const std::vector<std::string_view> words = split(text, ' ');
  if (words.size() != trace_arguments + 3) return {};
  const int number = parse_integer<int>(words[0]).value_or(-1);
  const TracePlan plan = signatures.plan(trace_slot(trace_abi_native, number));
  if (!plan.wanted || !follows_native_call(task, parse_integer<uint64_t>(words.back()).value_or(0)))
    return {};

  TraceEntry entry{{.kind = trace_entry, .number = number, .pid = thread.pid, .tid = thread.tid}};
  for (size_t index = 0; index < trace_arguments; ++index)
    entry.arguments[index] = parse_integer<uint64_t>(words[index + 1]).value_or(0);
  read_value(task + "/comm").value_or("").copy(entry.comm, sizeof entry.comm);
  std::string record;
  append_bytes_of(record, entry);
  for (const TraceCopy& copy : std::span{plan.copies, plan.copy_count})
    if (copy.kind == trace_copy_file)
      append_file_piece(record, task, static_cast<uint32_t>(entry.arguments[copy.argument]));
  return record;
}

}  // namespace libprof::inline v1
