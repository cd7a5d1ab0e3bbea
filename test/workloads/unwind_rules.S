// Every kind of unwind rule, over code that never runs.

#ifdef DEBUG_FRAME
.cfi_sections .debug_frame
#endif

.macro function name
  .globl \name
  .type \name, %function
  .size \name, 64
  \name:
  .cfi_startproc
.endm

.macro step
  .fill 16, 1, 0
.endm

function _start
  .cfi_undefined 16
  step; step; step; step
  .cfi_endproc

function framed
  step
  .cfi_def_cfa_offset 16
  .cfi_offset 6, -16
  .cfi_remember_state
  step
  .cfi_def_cfa_register 6
  .cfi_register 3, 12
  .cfi_val_offset 13, -24
  .cfi_same_value 14
  step
  .cfi_restore_state
  .cfi_restore 6
  step
  .cfi_endproc

function computed
  .cfi_signal_frame
  // The frame is at sp + 8 + ((pc & 15) >= 11) * 8, as in a PLT.
  .cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22
  step; step
  // A register that is loaded through the stack, and one that is computed with a branch.
  .cfi_escape 0x10, 6, 3, 0x77, 16, 0x06
  .cfi_escape 0x16, 3, 8, 0x31, 0x12, 0x28, 1, 0, 0x1f, 0x32, 0x1b
  step; step
  .cfi_endproc
