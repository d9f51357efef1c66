// A workload is a set of scenarios, and its first argument names the one to run.
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "phaseprof.h"
#include "spin.h"

#define N(text) phaseprof_intern(text)
// A function that burns CPU under its own name, by which a test knows what was true meanwhile.
#define SPINNER(name) \
  KEEP void name(double ms) { spin_ms(ms); }
#define SCENARIO(name) \
  if (argc > 1 && strcmp(argv[1], #name) == 0) return name(), 0

static inline phaseprof_name numbered(const char *prefix, long number) {
  char text[64];
  snprintf(text, sizeof text, "%s%ld", prefix, number);
  return phaseprof_intern(text);
}

static inline pthread_t start(void *(*run)(void *), long argument) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, run, (void *)argument) != 0) abort();
  return thread;
}

static inline void reap_all(void) {
  for (int status; wait(&status) > 0;)
    if (status != 0) exit(1);
}

static inline void say(const char *line) {
  puts(line);
  fflush(stdout);
}
