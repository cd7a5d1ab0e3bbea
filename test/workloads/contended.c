/* Four threads take turns at one mutex.
 *
 * usage: contended [TURNS] */
#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long turns;
static long counter;

static void *take_turns(void *unused) {
  for (long turn = 0; turn < turns; turn++) {
    pthread_mutex_lock(&mutex);
    counter++;
    pthread_mutex_unlock(&mutex);
  }
  return unused;
}

int main(int argc, char **argv) {
  pthread_t threads[4];
  turns = argc > 1 ? atol(argv[1]) : 2000000;
  for (int index = 0; index < 4; index++) pthread_create(&threads[index], NULL, take_turns, NULL);
  for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
  return counter != 4 * turns;
}
