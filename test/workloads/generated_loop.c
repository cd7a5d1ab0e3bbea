// Runs generated code that touches a page, at a fixed address. With "stale" it leaves a map as an
// earlier process with its pid would have, and with "fresh" one of its own. It prints the map's path.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

int main(int count, char** words) {
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE* map = fopen(path, "w");
  if (!map || count != 2) return 1;
  fprintf(map, "10000000 1000 %s_handler\n", words[1]);
  fclose(map);
  struct timeval times[2];
  gettimeofday(&times[0], NULL);
  times[0].tv_sec -= 3600;
  times[1] = times[0];
  if (strcmp(words[1], "stale") == 0) utimes(path, times);

#ifdef __aarch64__
  static const unsigned store[] = {0x3900001f, 0xd65f03c0};  // strb wzr, [x0]; ret
#else
  static const unsigned char store[] = {0xc6, 0x07, 0x00, 0xc3};  // movb $0, (%rdi); ret
#endif
  char* code = mmap((void*)0x10000000, 1 << 20, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  if (code == MAP_FAILED) return 1;
  memcpy(code, store, sizeof store);
  __builtin___clear_cache(code, code + sizeof store);
  ((void (*)(char*))code)(code + (1 << 19));
  puts(path);
}
