// A 32-bit program. To a 64-bit one, its three numbers mean fstat, stat and write.
  .globl _start
_start:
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
path:
  .asciz "/dev/null"
