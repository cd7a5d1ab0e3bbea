/* Ways to use CPU time that are hard on a recorder. Times are CPU time, so they hold under load.
 * Each mode prints "ready" once it is under way.
 *
 * usage: busy spin MS       spins in burn
 *        busy threads MS    two threads and a child process do so, each
 *        busy orphan MS     a thread does so after the main thread has left
 *        busy chain MS      threads spin for a millisecond each, and then start the next
 *        busy system MS     spends its time in the kernel
 *        busy forks COUNT   that many children spin for a millisecond each
 *        busy faults COUNT  touches that many fresh pages */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long amount;
static volatile unsigned long sink;

static long microseconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noinline)) void burn(long milliseconds) {
  const long end = microseconds(CLOCK_THREAD_CPUTIME_ID) + milliseconds * 1000;
  while (microseconds(CLOCK_THREAD_CPUTIME_ID) < end)
    for (int i = 0; i < 50000; i++) sink += i;
}

static void start(void* (*body)(void*)) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, body, NULL) != 0) exit(2);
  pthread_detach(thread);
}

static void* spin(void* unused) {
  burn(amount);
  return unused;
}

static void* link_of_chain(void* unused) {
  burn(1);
  if (--amount > 0) start(link_of_chain);
  return unused;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const char* mode = argv[1];
  amount = atol(argv[2]);
  puts("ready");
  fflush(stdout);
  if (!strcmp(mode, "spin")) {
    burn(amount);
  } else if (!strcmp(mode, "threads")) {
    if (fork() == 0) return spin(NULL) != NULL;
    start(spin);
    spin(NULL);
    wait(NULL);
    pthread_exit(NULL);
  } else if (!strcmp(mode, "orphan") || !strcmp(mode, "chain")) {
    start(mode[0] == 'o' ? spin : link_of_chain);
    pthread_exit(NULL);
  } else if (!strcmp(mode, "system")) {
    static char buffer[1 << 20];
    const int zero = open("/dev/zero", O_RDONLY);
    while (microseconds(CLOCK_THREAD_CPUTIME_ID) < amount * 1000)
      if (read(zero, buffer, sizeof buffer) < 0) return 2;
  } else if (!strcmp(mode, "forks")) {
    while (amount--) {
      if (fork() == 0) {
        burn(1);
        _exit(0);
      }
      wait(NULL);
    }
  } else if (!strcmp(mode, "faults")) {
    const long size = amount * getpagesize();
    char* pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, size, MADV_NOHUGEPAGE);
    for (long at = 0; at < size; at += getpagesize()) pages[at] = 1;
  } else {
    return 2;
  }
  return 0;
}
