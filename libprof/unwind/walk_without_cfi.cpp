// Steps out of code that has no call frame information.

#include "libprof/unwind/walk.hpp"

namespace libprof::inline v1 {

Walk::Ending Walk::step_without_cfi(UnwindRule::Kind kind) {
  if (kind == UnwindRule::signal_return || is_at_arm64_signal_frame())
    return step_over_signal_frame();
  last_step_was_guess_ = true;
  if (kind == UnwindRule::stub && is_exact_) return step_out_of_stub();
  if (is_exact_ && step_out_of_leaf()) return std::nullopt;
  if (kind == UnwindRule::maybe_entry_point) return UnwindEnd::entry_point;
  return step_by_frame_pointer();
}

// arm64's trampoline is in the vdso, which has no rule for it and which a recording from another
// machine may lack. So its frame is known by its contents: the first extension record, and a frame
// record that repeats the saved x29 and x30.
bool Walk::is_at_arm64_signal_frame() {
  if (!architecture_.has_link_register()) return false;
  constexpr uint64_t fpsimd_magic = 0x46508001;
  const uint64_t context = sp_ + architecture_.signal_context_offset;
  const auto saved = [&](unsigned number) { return memory_.read(context + 8 * number); };
  const bool found = memory_.read(context + 35 * 8, 4) == fpsimd_magic &&
                     (!memory_.contains(fp_) ||
                      (saved(29) == memory_.read(fp_) && saved(30) == memory_.read(fp_ + 8)));
  memory_.forget_overrun();
  return found && fp_ > context;
}

Walk::Ending Walk::step_over_signal_frame() {
  RegisterFile interrupted;
  interrupted.vector_length = registers_.vector_length;
  uint64_t slot = sp_ + architecture_.signal_context_offset;
  for (const uint8_t number : architecture_.signal_context) {
    const auto value = memory_.read(slot);
    if (!value) return failure();
    interrupted.set(number, value);
    slot += 8;
  }
  return resume_interrupted(interrupted);
}

Walk::Ending Walk::step_out_of_stub() {
  if (architecture_.has_link_register()) {
    const auto caller = registers_.get(architecture_.return_column);
    if (!caller) return UnwindEnd::no_information;
    // The lazy binder's stub pushes x16 and x30, and _init a frame record.
    if (memory_.read(sp_ + 8) != caller) return return_to(*caller, sp_);
    return sp_ == fp_ ? step_by_frame_pointer() : return_to(*caller, sp_ + 16);
  }
  // A PLT stub pushes only a relocation index and a pointer to data, so the first word that points
  // into code is the return address.
  for (uint64_t slot = sp_; slot <= sp_ + 16; slot += 8) {
    const auto word = memory_.read(slot);
    if (!word) return failure();
    if (code_.find_code(*word)) return return_to(*word, slot + 8);
  }
  return UnwindEnd::no_information;
}

// In a function that has not set up a frame, the frame pointer still belongs to a caller. Following
// it would skip the direct caller, and any callers above that keep no frame pointer.
bool Walk::step_out_of_leaf() {
  if (architecture_.has_link_register()) {
    // Once it has made a call, the link register points into the function itself.
    const auto caller = registers_.get(architecture_.return_column);
    if (!caller || caller == memory_.read(fp_ + 8) || !is_call_site(*caller)) return false;
    sp_is_estimate_ = true;
    return !return_to(*caller, sp_);
  }
  // A call leaves its return address 8 bytes off a multiple of 16.
  const uint64_t slot = memory_.read(sp_) == fp_ ? sp_ + 8 : sp_;
  const auto caller = memory_.read(slot);
  return slot % 16 == 8 && caller && is_call_site(*caller) && !return_to(*caller, slot + 8);
}

bool Walk::is_call_site(uint64_t address) {
  const auto region = code_.find_code(address - 1);
  if (!region) return false;
  const uint64_t position = address - region->start + region->file_offset;
  return rules_.rule(region->table, position - 1).has_cfi() &&
         (architecture_.has_link_register() || rules_.follows_call(*region->table, position));
}

Walk::Ending Walk::step_by_frame_pointer() {
  if (has_left_the_stack_) return UnwindEnd::alternate_stack;
  if (fp_ < sp_ || fp_ % 8 != 0) return UnwindEnd::no_information;
  const uint64_t record = fp_;
  const auto caller = memory_.read(record + 8);
  if (!caller)
    return failure() == UnwindEnd::dump_size ? UnwindEnd::dump_size : UnwindEnd::no_information;
  fp_ = memory_.read(record).value_or(0);
  sp_is_estimate_ = architecture_.has_link_register();
  return return_to(*caller, record + 16);
}

}  // namespace libprof::inline v1
