/* usage: crowd THREADS MILLISECONDS [DEPTH]. The threads compute below DEPTH frames of 200 bytes,
   until the process has used that much CPU time: the first quarter in `early`, the rest in `late`.
   Prints the milliseconds that each of the two took. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static pthread_barrier_t all_started;
static _Atomic long spent[2];
static long budget;
static int depth;

static long microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void work(int phase, long limit) {
  for (long last = microseconds(), now; spent[phase] < limit; last = now) {
    for (volatile int i = 0; i < 100000; i++) continue;
    now = microseconds();
    spent[phase] += now - last;
  }
}

__attribute__((noipa)) static void early(void) { work(0, budget / 4); }
__attribute__((noipa)) static void late(void) { work(1, budget / 4 * 3); }

__attribute__((noipa)) static int descend(int levels) {
  volatile char locals[200];
  locals[0] = 1;
  if (levels) return descend(levels - 1) + locals[0];
  early();
  late();
  return 0;
}

static void* serve(void* unused) {
  pthread_barrier_wait(&all_started);
  descend(depth);
  return unused;
}

int main(int argc, char** argv) {
  static pthread_t threads[1000];
  const int count = argc > 2 ? atoi(argv[1]) : 0;
  if (count < 1 || count > 1000) return 2;
  budget = atol(argv[2]) * 1000;
  depth = argc > 3 ? atoi(argv[3]) : 0;
  pthread_barrier_init(&all_started, NULL, count);
  for (int i = 0; i < count; i++)
    if (pthread_create(&threads[i], NULL, serve, NULL)) return 1;
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
  printf("%ld %ld\n", spent[0] / 1000, spent[1] / 1000);
  return 0;
}
