// A 32-bit program that opens /dev/null, writes to it and exits. To a 64-bit one, its three numbers
// mean other calls.
  .globl _start
_start:
#ifdef __arm__
  mov r7, #5
  adr r0, path
  mov r1, #1
  svc #0
  mov r7, #4
  adr r1, path
  mov r2, #4
  svc #0
  mov r7, #1
  mov r0, #0
  svc #0
#else
  mov $5, %eax
  mov $path, %ebx
  mov $1, %ecx
  int $0x80
  mov %eax, %ebx
  mov $4, %eax
  mov $path, %ecx
  mov $4, %edx
  int $0x80
  mov $1, %eax
  xor %ebx, %ebx
  int $0x80
#endif
path:
  .asciz "/dev/null"
