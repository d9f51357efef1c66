// Eight threads write 200,000 markers a second in all. A marker's duration is its number.
//
// Each line on stdin is answered with how many every thread has written. At its end they stop, and
// their totals are printed.
#include "scenario.h"

#include <stdatomic.h>

enum { THREADS = 8, PER_MS = 25, MAX_CATCH_UP_MS = 100 };

static atomic_ulong written[THREADS];
static atomic_bool stopping;

static void *write_markers(void *argument) {
  long index = (long)argument;
  phaseprof_name name = numbered("writer/", index);
  for (uint64_t due = phaseprof_now(); !stopping; due += 1000000) {
    for (int count = 0; count < PER_MS; count++) {
      uint64_t now = phaseprof_now();
      phaseprof_mark_interval(name, now - written[index], now);
      written[index]++;
    }
    uint64_t earliest = phaseprof_now() - MAX_CATCH_UP_MS * 1000000;
    if (due < earliest) due = earliest;
    struct timespec until = {due / 1000000000, due % 1000000000};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
  }
  return NULL;
}

static void print_written(void) {
  for (int index = 0; index < THREADS; index++) printf("%lu ", written[index]);
  say("");
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  phaseprof_set_process_type(argv[1]);
  phaseprof_phase(N("writing"));
  getchar();
  pthread_t threads[THREADS];
  for (long index = 0; index < THREADS; index++) threads[index] = start(write_markers, index);
  do print_written();
  while (getchar() != EOF);
  stopping = 1;
  for (int index = 0; index < THREADS; index++) pthread_join(threads[index], NULL);
  print_written();
  return 0;
}
