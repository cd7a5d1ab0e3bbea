/* Short calls with frames of different sizes: main calls both, which calls small and large.
 * usage: frames MILLISECONDS */
#include <stdlib.h>
#include <time.h>

__attribute__((noinline)) void small(void) {
  for (volatile int i = 0; i < 10; i++) continue;
}

__attribute__((noinline)) void large(void) {
  volatile long room[64];
  for (int i = 0; i < 64; i++) room[i] = i;
}

__attribute__((noinline)) void both(void) {
  for (int i = 0; i < 10000; i++) small(), large();
}

int main(int argc, char **argv) {
  const clock_t end = argc > 1 ? atol(argv[1]) * (CLOCKS_PER_SEC / 1000) : 0;
  while (clock() < end) both();
  return 0;
}
