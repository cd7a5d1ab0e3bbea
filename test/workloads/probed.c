// Makes known calls with known arguments. Tests find lines by the comments at their ends.
//
// usage: probed calls | values | sleeps | recurse DEPTH | jump | wait FILE
#define _SDT_HAS_SEMAPHORES 1
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define CALLED __attribute__((noinline))
#else
#define CALLED __attribute__((noipa))
#endif
#define USE(value) ({ __asm__ volatile("" : : "g"(value) : "memory"); })

struct item {
  int id;
  const char* name;
  char tag[8];
  unsigned low : 3, high : 9;
  short scores[3];
  struct item* next;
  int change : 5;
};

volatile unsigned short demo_tick_semaphore __attribute__((section(".probes")));
long total = 40;
static jmp_buf escape;

CALLED void counted(void) { USE(0); }

static inline __attribute__((always_inline)) void folded(int step) {
  total += step;  // in folded
  USE(step);
}

CALLED int describe(int number, const char* text, struct item* item, unsigned long big, char small,
                    long sixth, long seventh) {
  int tripled = number * 3;
  USE(text), USE(item), USE(big), USE(small), USE(sixth), USE(seventh);

  counted();  // after a blank line
  USE(tripled);
  return tripled - 1;
}

CALLED void forgets(int gone, int kept) {
  USE(gone);
  counted();
  USE(kept);  // gone is dead
}

CALLED void naps(long microseconds) { usleep(microseconds); }

CALLED int descends(int depth) {
  int below = depth > 1 ? descends(depth - 1) : (naps(2000), 0);
  USE(below);
  return below + 1;
}

CALLED int ends_in_jump(int depth) {
  if (depth == 1) return getpid();
  int below = ends_in_jump(depth - 1);
  USE(below);
  return below;
}

CALLED void leaves(int jumps) {
  if (jumps) longjmp(escape, 1);
}

static void* call_often(void* times) {
  for (long call = 0; call < (long)times; call++) {
    counted();  // in the loop
  }
  return NULL;
}

// 4 * 250 + 3 * 100 + 7 times.
static void make_calls(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, call_often, (void*)250);
  for (int i = 0; i < 3; i++)
    if (fork() == 0) _exit(call_often((void*)100) != NULL);
  call_often((void*)7);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
  while (wait(NULL) > 0) continue;
}

CALLED void pass_values(int one) {
  char text[] = "hello";
  char name[] = "second";
  struct item second = {.id = 2, .name = name};
  struct item first = {-7, text, "tag", 5, 300, {10, -20, 30}, &second};
  USE(describe(-5 * one, text, &first, 1UL << 40, 'x', 6, -7));
  folded(one);
  forgets(one, 2 * one);
  folded(2 * one);
  if (demo_tick_semaphore) {
    char* const shown = text;
    STAP_PROBE3(demo, tick, -one, shown, 99);
  }
}

// Prints the nanoseconds that each call took, as seen from outside.
static void take_naps(void) {
  for (int call = 0; call < 10; call++) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    naps(call < 8 ? 1000 : 20000);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld\n", (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
  }
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  if (strcmp(mode, "wait") == 0) {
    while (access(argv[2], F_OK) != 0) naps(2000);
    mode = "calls";
  }
  if (strcmp(mode, "calls") == 0) make_calls();
  if (strcmp(mode, "values") == 0) pass_values(argc - 1);
  if (strcmp(mode, "sleeps") == 0) take_naps();
  if (strcmp(mode, "recurse") == 0) USE(descends(atoi(argv[2])) + ends_in_jump(atoi(argv[2])));
  if (strcmp(mode, "jump") == 0)
    for (volatile int call = 0; call < 6; call++)
      if (setjmp(escape) == 0) leaves(call % 2);
  return 0;
}
