#pragma once

#include <map>

#include "libprof/replay/machine.hpp"
#include "libprof/unwind/table.hpp"
#include "libprof/unwind/unwinder.hpp"

namespace libprof::inline v1 {

/// As `uname -m` prints it. It is the host's without a recording, or if that does not say.
std::string architecture_of(const Recording* recording);
/// The unwinder's name for what `uname -m` prints, if it knows that architecture.
std::optional<UnwindMachine> unwind_machine_of(std::string_view architecture);

/// A stored call chain that was cut says why by ending in this many PERF_CONTEXT_USER markers. The
/// kernel never writes two in a row, and other readers skip them.
constexpr size_t markers_for(StackEnd end) {
  return end >= StackEnd::dump_size ? static_cast<size_t>(end) : 0;
}

/// Unwinds stack dumps in the replayed address spaces.
class DumpUnwinder : CodeMap {
 public:
  explicit DumpUnwinder(UnwindMachine machine) : unwinder_(machine) {}
  virtual ~DumpUnwinder() = default;

  /// As Unwinder::unwind does.
  StackEnd unwind(const AddressSpace& space, const Registers& registers, const UserStack& stack,
                  size_t max_frames, std::vector<UnwoundFrame>& frames);

 private:
  std::optional<CodeRegion> find_code(uint64_t address) override;

  std::map<const Binary*, UnwindTable> tables_;
  Unwinder unwinder_;
  const AddressSpace* space_ = nullptr;
};

/// Joins what a sample has of its stack: the kernel's call chain, branch records, a stack dump.
class StackBuilder {
 public:
  StackBuilder(ReplayedMachine& machine, std::optional<UnwindMachine> architecture,
               size_t max_frames);

  /// Sets the sample's `stack`, which lasts until the next call, and its `stack_end`.
  void build(ResolvedSample& sample, const perf_event_attr& attr, const AddressSpace& space);

 private:
  StackEnd add_call_chain(PackedSpan<uint64_t> chain, CpuMode mode, size_t kernel_limit);
  void replace_user_frames(PackedSpan<Branch> calls);
  std::optional<StackEnd> replace_user_frames(const Registers& registers, const UserStack& dump);
  void add_caller_of_leaf(const Registers& registers);
  void add(CpuMode mode, uint64_t address, bool is_return_address) {
    stack_.push_back({address, &machine_.frame_at(*space_, mode, address, is_return_address)});
  }

  ReplayedMachine& machine_;
  std::optional<DumpUnwinder> unwinder_;
  bool has_link_register_;
  size_t max_frames_;
  const AddressSpace* space_ = nullptr;
  std::vector<ResolvedAddress> stack_;
  size_t kernel_frames_ = 0;
  std::vector<UnwoundFrame> unwound_;
};

}  // namespace libprof::inline v1
