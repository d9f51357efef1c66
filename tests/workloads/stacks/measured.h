// For a program that spends much of its time getting ready: prints when its chain ran.
#pragma once
#include <stdio.h>
#include <time.h>

static inline long monotonic_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

#define MEASURED(call)         \
  long start = monotonic_ns(); \
  call;                        \
  printf("measured %ld %ld\n", start, monotonic_ns())
