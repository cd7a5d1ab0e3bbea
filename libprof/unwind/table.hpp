#pragma once

#include <optional>

#include "libprof/base/once.hpp"
#include "libprof/unwind/frame_row.hpp"

namespace libprof::inline v1 {

class Binary;

/// One binary's unwind information, for all the processes that map it. Making one is free: a
/// section is read when it is first needed. Any number of threads may use it at once. Positions are
/// file offsets.
class UnwindTable {
 public:
  /// What is known of code that has no row.
  enum class Undescribed : uint8_t {
    unknown,
    stub,           // a PLT entry, _init or _fini: it has pushed two words at most
    entry_point,    // a _start, as that of x86-64's dynamic linker
    signal_return,  // x86-64's trampoline, in musl and Go
  };

  /// `binary` must outlive it.
  explicit UnwindTable(Binary& binary) : binary_(binary) {}

  /// Does the slow part of a first `row`, for a background thread.
  void prefetch() const { eh_frame(); }

  /// Nothing, too, unless the binary is to be had and is for `machine`, an EM_* value.
  std::optional<FrameRow> row(uint64_t position, uint16_t machine) const;
  Undescribed classify(uint64_t position) const;
  /// Whether an x86-64 call instruction could end just before `position`.
  bool follows_call(uint64_t position) const;

 private:
  const FrameSection& eh_frame() const;
  const FrameSection& debug_frame() const;

  Binary& binary_;
  mutable Once eh_frame_once_;
  mutable Once debug_frame_once_;
  mutable FrameSection eh_frame_;
  mutable FrameSection debug_frame_;
};

}  // namespace libprof::inline v1
