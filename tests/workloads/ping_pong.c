// Two processes on one CPU pass a byte back and forth. For each line on stdin, this prints the CPU
// time of one context switch in nanoseconds, as the mean over a short round.
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "spin.h"

enum { TRIPS = 5000 };

int main(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  int ping[2], pong[2];
  // With this policy, to wake the other is not to be preempted by it: each trip has two sleeps.
  if (sched_setaffinity(0, sizeof one, &one) || pipe(ping) || pipe(pong) ||
      sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}))
    return 1;
  char byte = 0;
  if (fork() == 0) {
    close(ping[1]);
    while (read(ping[0], &byte, 1) == 1 && write(pong[1], &byte, 1) == 1) continue;
    return 0;
  }
  while (getchar() == '\n') {
    double start_ms = thread_cpu_ms();
    for (int trip = 0; trip < TRIPS; trip++)
      if (write(ping[1], &byte, 1) != 1 || read(pong[0], &byte, 1) != 1) return 1;
    printf("%f\n", (thread_cpu_ms() - start_ms) * 1e6 / TRIPS);
    fflush(stdout);
  }
  return 0;
}
