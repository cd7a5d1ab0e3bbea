/* Reaches its work through each kind of frame that is hard to unwind. Every stack has
 * main > MODE, and most end in `work`.
 *
 * usage: detours MODE MILLISECONDS   (of CPU time; with 0, the mode runs once and briefly)
 *        detours all 0               (each mode whose stacks can be whole) */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

static volatile unsigned long sink;
static volatile unsigned long steps = 2;
static long milliseconds;

static int has_time_left(void) { return clock() / (CLOCKS_PER_SEC / 1000) < milliseconds; }

FRAME void work(void) {
  unsigned long x = sink;
  for (unsigned long i = steps; i; i--) x = x * 6364136223846793005UL + (x >> 33);
  sink = x;
}

/* The increments after calls keep them from becoming jumps. */

FRAME void variable_frame(int size) {
  volatile char bytes[size];
  bytes[0] = 1;
  work();
  sink += bytes[0];
}

/* GCC describes a realigned frame of variable size with DWARF expressions. */
FRAME void realigned_frame(int size) {
  volatile char aligned[64] __attribute__((aligned(64))), bytes[size];
  aligned[0] = bytes[0] = 1;
  variable_frame(size + 1);
  sink += aligned[0] + bytes[0];
}

FRAME void frames(void) { realigned_frame(20), sink++; }

FRAME int compare(const void *a, const void *b) {
  work();
  return *(const int *)a - *(const int *)b;
}

FRAME void callback(void) {
  int numbers[] = {3, 1, 2};
  qsort(numbers, 3, sizeof *numbers, compare), sink++;
}

FRAME void stubs(void) {
  static const char *volatile text = "";
  for (unsigned long i = steps; i; i--) sink += strlen(text);
}

FRAME void vdso(void) {
  struct timespec now;
  for (unsigned long i = steps / 16 + 1; i; i--) clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void handler(int number) { work(), sink += number; }

static void handle(int number, void (*function)(int), int flags) {
  struct sigaction action = {.sa_handler = function, .sa_flags = flags};
  sigaction(number, &action, NULL);
}

FRAME void signalled(void) { handle(SIGUSR1, handler, 0), raise(SIGUSR1), sink++; }

FRAME void alternate(void) {
  static char room[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
  handle(SIGUSR1, handler, SA_ONSTACK), raise(SIGUSR1), sink++;
}

FRAME __attribute__((noreturn)) void never_returns(int status) {
  do work();
  while (has_time_left());
  _exit(status == -1);
}

/* With -Os the call is this function's last byte, and returns to the next function's first. */
FRAME void ends_in_call(void) { never_returns(0); }

/* The signal interrupts the first byte, so the byte before it is another function's. */
void traps_at_once(void);
__asm__(".text; .globl traps_at_once; .type traps_at_once, %function; traps_at_once:"
        ".cfi_startproc;"
#ifdef __x86_64__
        "ud2;"
#else
        ".inst 0;"
#endif
        ".cfi_endproc; .size traps_at_once, . - traps_at_once");

FRAME void trapped(void) { handle(SIGILL, never_returns, 0), traps_at_once(), sink++; }

FRAME void *thread_main(void *unused) { return work(), unused; }

FRAME void threaded(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, thread_main, NULL), pthread_join(thread, NULL), sink++;
}

FRAME void forked(void) {
  if (vfork() == 0) _exit(0);
  sink++;
}

/* Makes a frame record, calls its argument and returns. */
#ifdef __x86_64__
static const unsigned char generated_code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
static const unsigned generated_code[] = {0xa9be7bfd, 0x910003fd, 0xd63f0000, 0xa8c27bfd,
                                          0xd65f03c0};
#endif

static char *generate(int in_memfd) {
  const int fd = in_memfd ? memfd_create("code", 0) : -1;
  if (in_memfd && ftruncate(fd, 4096) != 0) abort();
  char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                    in_memfd ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
  memcpy(code, generated_code, sizeof generated_code);
  __builtin___clear_cache(code, code + sizeof generated_code);
  if (milliseconds == 0) return code;

  char path[64];
  sprintf(path, "/tmp/perf-%d.map", getpid());
  FILE *map = fopen(path, "w");
  fprintf(map, "%lx 40 stale\n0x%lx 0x20 generated code\n", (long)code, (long)code);
  fclose(map);
  puts(path), fflush(stdout);
  return code;
}

FRAME void jit(void) {
  static char *code;
  if (!code) code = generate(getenv("IN_MEMFD") != NULL);
  ((void (*)(void (*)(void)))code)(work), sink++;
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } modes[] = {{"frames", frames},       {"callback", callback},
               {"stubs", stubs},         {"vdso", vdso},
               {"signalled", signalled}, {"threaded", threaded},
               {"forked", forked},       {"jit", jit},
               {"trapped", trapped},     {"ends_in_call", ends_in_call},
               {"alternate", alternate}};
  if (argc != 3) return 2;
  if ((milliseconds = atol(argv[2]))) steps = 500000;
  for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
    if (strcmp(argv[1], modes[i].name) != 0 && strcmp(argv[1], "all") != 0) continue;
    do modes[i].run();
    while (has_time_left());
  }
  return 0;
}
