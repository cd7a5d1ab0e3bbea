/* A library to load and unload. Build it with -DNAME=... to name its one function. */
#include <time.h>

static volatile unsigned long sink;

static long microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void NAME(int milliseconds) {
  const long end = microseconds() + milliseconds * 1000L;
  while (microseconds() < end)
    for (int i = 0; i < 200000; i++) sink += i;
}
