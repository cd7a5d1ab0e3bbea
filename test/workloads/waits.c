/* A known share of waiting: it computes for some CPU time, and then sleeps.
 *
 * usage: waits COMPUTE_MS SLEEP_MS */
#include <stdlib.h>
#include <time.h>

static volatile unsigned long sink;

__attribute__((noinline)) void compute(long milliseconds) {
  while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000))
    for (int i = 0; i < 200000; i++) sink += i;
}

__attribute__((noinline)) void nap(long milliseconds) {
  nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000}, NULL);
  sink++; /* keeps the call from becoming a jump */
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  compute(atol(argv[1]));
  nap(atol(argv[2]));
  return 0;
}
