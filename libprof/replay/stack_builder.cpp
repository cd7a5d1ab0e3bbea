#include "libprof/replay/stack_builder.hpp"

#include <sys/utsname.h>

#include <libprof/recording.hpp>

#include "libprof/record/layout.hpp"

namespace libprof::inline v1 {
namespace {

constexpr size_t default_kernel_limit = 127;

CpuMode mode_after(uint64_t marker) {
  switch (marker) {
    case PERF_CONTEXT_KERNEL:
      return CpuMode::kernel;
    case PERF_CONTEXT_USER:
      return CpuMode::user;
    case PERF_CONTEXT_HV:
      return CpuMode::hypervisor;
    case PERF_CONTEXT_GUEST_KERNEL:
      return CpuMode::guest_kernel;
    default:
      return CpuMode::guest_user;
  }
}

StackEnd stack_end_of(UnwindEnd end) {
  switch (end) {
    case UnwindEnd::entry_point:
      return StackEnd::whole;
    case UnwindEnd::dump_size:
      return StackEnd::dump_size;
    case UnwindEnd::depth_limit:
      return StackEnd::depth_limit;
    case UnwindEnd::alternate_stack:
      return StackEnd::alternate_stack;
    case UnwindEnd::no_information:
      return StackEnd::no_information;
    case UnwindEnd::bad_data:
      break;
  }
  return StackEnd::bad_data;
}

}  // namespace

std::string architecture_of(const Recording* recording) {
  if (recording && !recording->features().architecture.empty())
    return recording->features().architecture;
  utsname host{};
  uname(&host);
  return host.machine;
}

std::optional<UnwindMachine> unwind_machine_of(std::string_view architecture) {
  if (architecture == "x86_64") return UnwindMachine::x86_64;
  if (architecture == "aarch64" || architecture == "arm64") return UnwindMachine::arm64;
  return std::nullopt;
}

StackEnd DumpUnwinder::unwind(const AddressSpace& space, const Registers& registers,
                              const UserStack& stack, size_t max_frames,
                              std::vector<UnwoundFrame>& frames) {
  space_ = &space;
  const UnwindEnd end = unwinder_.unwind(registers, stack, *this, max_frames, frames);
  // Until exec returns, the user registers are those of the image that it has dropped.
  if (end == UnwindEnd::no_information && !frames.empty() && !space.find(frames[0].address))
    return StackEnd::bad_data;
  return stack_end_of(end);
}

std::optional<CodeRegion> DumpUnwinder::find_code(uint64_t address) {
  const Mapping* mapping = space_->find(address);
  if (!mapping || !mapping->executable) return std::nullopt;
  CodeRegion region{mapping->start, mapping->end, mapping->file_offset};
  if (Binary* binary = mapping->module->binary; binary && binary->elf())
    region.table = &tables_.try_emplace(binary, *binary).first->second;
  return region;
}

StackBuilder::StackBuilder(ReplayedMachine& machine, std::optional<UnwindMachine> architecture,
                           size_t max_frames)
    : machine_(machine),
      has_link_register_(architecture == UnwindMachine::arm64),
      max_frames_(max_frames) {
  if (architecture) unwinder_.emplace(*architecture);
}

void StackBuilder::build(ResolvedSample& sample, const perf_event_attr& attr,
                         const AddressSpace& space) {
  const Sample& fields = *sample.fields;
  space_ = &space;
  stack_.clear();
  kernel_frames_ = 0;
  sample.stack_end = StackEnd::unverified;

  if (const auto chain = fields.call_chain())
    sample.stack_end =
        add_call_chain(*chain, sample.record->cpu_mode(),
                       attr.sample_max_stack ? attr.sample_max_stack : default_kernel_limit);
  if (attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
    if (const auto calls = fields.branch_stack()) replace_user_frames(calls->branches);
  if (const auto registers = fields.user_registers()) {
    if (const auto dump = fields.user_stack())
      sample.stack_end = replace_user_frames(*registers, *dump).value_or(sample.stack_end);
    else if (has_link_register_ && stack_.size() > kernel_frames_)
      add_caller_of_leaf(*registers);
  }

  if (stack_.empty()) stack_.push_back(sample.ip);
  if (stack_.size() > max_frames_) {
    stack_.resize(max_frames_);
    sample.stack_end = StackEnd::depth_limit;
  }
  sample.stack = stack_;
}

StackEnd StackBuilder::add_call_chain(PackedSpan<uint64_t> chain, CpuMode mode,
                                      size_t kernel_limit) {
  bool is_return_address = false;
  size_t last_markers = 0;
  for (const uint64_t address : chain) {
    if (address >= static_cast<uint64_t>(PERF_CONTEXT_MAX)) [[unlikely]] {
      if (address == context_user_deferred) break;  // a cookie follows
      mode = mode_after(address);
      last_markers = mode != CpuMode::user ? 0 : is_return_address ? 1 : last_markers + 1;
      is_return_address = false;
      continue;
    }
    add(mode, address, is_return_address);
    kernel_frames_ += mode == CpuMode::kernel;
    is_return_address = true;
  }
  if (!is_return_address && last_markers <= markers_for(StackEnd::bad_data))
    if (const auto end = static_cast<StackEnd>(last_markers); markers_for(end)) return end;
  return stack_.size() == kernel_limit ? StackEnd::depth_limit : StackEnd::unverified;
}

void StackBuilder::replace_user_frames(PackedSpan<Branch> calls) {
  if (calls.empty()) return;
  stack_.resize(kernel_frames_);
  add(CpuMode::user, calls[0].to, false);
  for (const Branch call : calls) add(CpuMode::user, call.from, false);
}

// On arm64 a function that makes no calls keeps no frame record, so the kernel's chain skips its
// caller. Its unwind rule tells whether the link register still holds that.
void StackBuilder::add_caller_of_leaf(const Registers& registers) {
  constexpr unsigned link_register = 30;  // sp and pc follow it
  const auto leaf = stack_.begin() + static_cast<ptrdiff_t>(kernel_frames_);
  const uint64_t values[] = {registers.get(link_register).value_or(0), 0x1000, leaf->address};
  unwinder_->unwind(*space_,
                    {registers.abi, uint64_t{7} << link_register,
                     PackedSpan<uint64_t>{std::as_bytes(std::span{values})}},
                    {}, 2, unwound_);
  if (unwound_.size() < 2) return;
  const uint64_t caller = unwound_[1].address;
  if (leaf + 1 == stack_.end() || leaf[1].address != caller)
    stack_.insert(leaf + 1, {caller, &machine_.frame_at(*space_, CpuMode::user, caller, true)});
}

std::optional<StackEnd> StackBuilder::replace_user_frames(const Registers& registers,
                                                          const UserStack& dump) {
  const size_t user_frames = stack_.size() - kernel_frames_;
  if (!unwinder_) return user_frames ? std::nullopt : std::optional{StackEnd::no_information};
  const StackEnd end = unwinder_->unwind(*space_, registers, dump, max_frames_, unwound_);
  if (unwound_.size() < user_frames) return std::nullopt;
  stack_.resize(kernel_frames_);
  // As in perf, an unwound caller is given by the last byte of its call.
  for (const UnwoundFrame& frame : unwound_)
    add(CpuMode::user, frame.address - frame.is_return_address, false);
  return end;
}

}  // namespace libprof::inline v1
