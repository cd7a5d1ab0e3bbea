#include "libprof/check/known_programs.hpp"

// The loops are long because an emulator runs a block of `nop` far faster than turns of a loop.
// Before a conditional branch of `libprof_jumps` stands a `nop`, so that the core does not fuse
// the branch with the subtraction and report the address of that.

#define LIBPROF_PROGRAM(name, body)                                                        \
  asm(".pushsection .text\n.balign 64\n.globl " #name "\n.hidden " #name "\n.type " #name  \
      ", %function\n" #name ":\n.cfi_startproc\n" body "\nret\n.cfi_endproc\n.size " #name \
      ", . - " #name "\n.popsection")

#ifdef __aarch64__
#define LIBPROF_LOOP "1: .rept 498\n nop\n .endr\n subs x0, x0, 1\n b.ne 1b"
#define LIBPROF_JUMPS                                                     \
  "1: .rept 3\n .rept 6\n nop\n .endr\n b 2f\n .balign 32\n 2:\n .endr\n" \
  "subs x0, x0, 1\n .rept 5\n nop\n .endr\n b.ne 1b"
#define LIBPROF_STORES "1: strb w1, [x0]\n add x0, x0, x2\n subs x1, x1, 1\n b.ne 1b"
#else
#define LIBPROF_LOOP "1: .rept 498\n nop\n .endr\n dec %rdi\n jnz 1b"
#define LIBPROF_JUMPS                                                       \
  "1: .rept 3\n .rept 6\n nop\n .endr\n jmp 2f\n .balign 32\n 2:\n .endr\n" \
  "dec %rdi\n .rept 3\n nop\n .endr\n jnz 1b"
#define LIBPROF_STORES "1: movb %sil, (%rdi)\n add %rdx, %rdi\n dec %rsi\n jnz 1b"
#endif

LIBPROF_PROGRAM(libprof_loop_a, LIBPROF_LOOP);
LIBPROF_PROGRAM(libprof_loop_b, LIBPROF_LOOP);
LIBPROF_PROGRAM(libprof_jumps, LIBPROF_JUMPS);
LIBPROF_PROGRAM(libprof_stores, LIBPROF_STORES);
