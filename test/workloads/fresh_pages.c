/* Touches the fresh pages of 4 MiB at 0x4000000000, again and again for 50 ms. */
#include <sys/mman.h>
#include <time.h>

int main(void) {
  const long size = 4 << 20;
  while (clock() < CLOCKS_PER_SEC / 20) {
    volatile char *buffer = mmap((void *)0x4000000000, size, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (buffer == MAP_FAILED) return 1;
    madvise((void *)buffer, size, MADV_NOHUGEPAGE);
    for (long at = 0; at < size; at += 4096) buffer[at] = 1;
  }
  return 0;
}
