/* Stands for the user's program in the manual's commands: it has the functions, variables and
 * types that they name.
 *
 * usage: app         works for 30 ms of CPU time
 *        app FILE    works for 2 ms
 *        app serve   works now and then until its parent ends, as does a copy named server */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define CALLED __attribute__((noinline))
#else
#define CALLED __attribute__((noipa))
#endif

enum { ORDERS = 1 << 12 };

struct order {
  char side;
  double price;
  unsigned flags : 3;
  char note[48];
  struct order* next;
};

static struct order* current;

CALLED size_t parse(const char* text, size_t size) {
  size_t matches = 0;
  for (size_t i = 0; i < size; i++)
    for (int step = 0; step < 10000; step++) {
      matches += current->side == text[i];
      current = current->next;
    }
  return matches;
}

CALLED void churn(void) {
  for (int i = 0; i < 20000; i++) {
    void* volatile block = malloc(64);
    free(block);
  }
}

static void work(long milliseconds) {
  const clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
  while (clock() < end) {
    parse("buy 100", 7);
    churn();
  }
}

int main(int argc, char** argv) {
  current = calloc(ORDERS, sizeof *current);
  for (int i = 0; i < ORDERS; i++) current[i].next = &current[(i * 5 + 1) % ORDERS];
  if (strstr(argv[0], "/server") || (argc > 1 && strcmp(argv[1], "serve") == 0)) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;; usleep(20000)) work(2);
  }
  work(argc > 1 ? 2 : 30);
}
