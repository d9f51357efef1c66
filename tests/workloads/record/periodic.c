// Works for 1 ms in every period of the default timer, and spends the rest of the period elsewhere.
// It prints the share of its CPU time that the work had.
#include <stdio.h>
#include <stdlib.h>

#include "spin.h"

static inline __attribute__((always_inline)) void spin_until(double end_ms) {
  struct timespec now;
  do {
    spin_turns(2000);
    clock_gettime(CLOCK_MONOTONIC, &now);
  } while (now.tv_sec * 1e3 + now.tv_nsec / 1e6 < end_ms);
}

KEEP void tick_work(double end_ms) { spin_until(end_ms); }
KEEP void other_work(double end_ms) { spin_until(end_ms); }

int main(int count, char **words) {
  if (count < 2) return 2;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  double period_ms = 1000.0 / 99, start_ms = now.tv_sec * 1e3 + now.tv_nsec / 1e6, working_ms = 0;
  for (; thread_cpu_ms() < atof(words[1]); start_ms += period_ms) {
    double before = thread_cpu_ms();
    tick_work(start_ms + 1);
    working_ms += thread_cpu_ms() - before;
    other_work(start_ms + period_ms);
  }
  printf("%f\n", working_ms / thread_cpu_ms());
  return 0;
}
