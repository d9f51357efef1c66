// scale KIND COUNT: that many processes, threads or distinct stacks, or that long a run. Each unit
// takes 2 ms of CPU time. The first three kinds are spread over SECONDS, and live until the end.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "spin.h"
#include "stacks/measured.h"

#define SECONDS 8

static int done[2], end[2];
static volatile int depth;

static void *unit(void *unused) {
  char byte = 0;
  spin_ms(2);
  if (write(done[1], &byte, 1) != 1 || read(end[0], &byte, 1) != 0) abort();
  return unused;
}

// The bits of `path` choose the calls.
static void descend(int path);
__attribute__((noinline)) static void left(int path) { descend(path), depth++; }
__attribute__((noinline)) static void right(int path) { descend(path), depth--; }
static void descend(int path) {
  if (path <= 1) spin_ms(2);
  else (path % 2 ? left : right)(path / 2);
}

int main(int count, char **arguments) {
  if (count != 3 || pipe(done) || pipe(end)) return 2;
  const char *kind = arguments[1];
  long units = atol(arguments[2]), start_ns = monotonic_ns();
  for (long number = 0; number < units; number++) {
    long early_ns = start_ns + number * SECONDS * 1000000000L / units - monotonic_ns();
    if (early_ns > 0 && strcmp(kind, "duration")) usleep(early_ns / 1000);
    pthread_t thread;
    char byte;
    if (!strcmp(kind, "stacks") || !strcmp(kind, "duration")) {
      descend(1 << 16 | (*kind == 's' ? number : 0));
      continue;
    }
    if (!strcmp(kind, "threads")) {
      if (pthread_create(&thread, NULL, unit, NULL)) return 1;
    } else if (fork() == 0) {
      close(end[1]);
      unit(NULL);
      _exit(0);
    }
    if (read(done[0], &byte, 1) != 1) return 1;
  }
}
