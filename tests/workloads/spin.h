// Burning a known amount of CPU, however busy the machine is.
#pragma once
#include <time.h>

// Keeps a function whole and under its own name: not inlined, cloned or merged.
#define KEEP __attribute__((noipa))
// After a call, keeps that call from becoming a jump.
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static inline __attribute__((always_inline)) void spin_turns(long turns) {
  for (long turn = 0; turn < turns; turn++) __asm__ volatile("");
}

static inline double thread_cpu_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

// Spends nearly all of `ms` in the calling function itself.
static inline __attribute__((always_inline)) void spin_ms(double ms) {
  for (double end = thread_cpu_ms() + ms; thread_cpu_ms() < end;) spin_turns(300000);
}
