// What each release's recordings are of: `first` touches 30 fresh pages, and `second` 10.
// It needs no C library, so that an archive of it holds nothing else.

static volatile char pages[40][4096] __attribute__((aligned(4096)));

__attribute__((noinline)) void first(void) {
  for (int page = 0; page < 30; page++) pages[page][0] = 1;
}

__attribute__((noinline)) void second(void) {
  for (int page = 30; page < 40; page++) pages[page][0] = 1;
}

__asm__(
    ".globl _start; .type _start, @function; _start: .cfi_startproc; .cfi_undefined rip;"
    "call first; call second; mov $60, %eax; xor %edi, %edi; syscall; hlt;"
    ".cfi_endproc; .size _start, . - _start");
