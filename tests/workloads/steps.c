// Does what its arguments say, in order. Other words are ignored, and are there for rules to see.
//   spin=MS         burn CPU on the main thread
//   thread=NAME     burn 300 ms on a new thread of that name
//   pulse=MS        be busy a fifth of the time, for this long by the clock
//   fork            go on in a child; the parent waits for it and exits
//   wait            print a line, then wait for one
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

KEEP void spin(double ms) { spin_ms(ms); }

static void *named_thread(void *name) {
  pthread_setname_np(pthread_self(), name);
  spin(300);
  return NULL;
}

static double clock_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

int main(int count, char **words) {
  for (int index = 1; index < count; index++) {
    char *word = words[index];
    if (!strncmp(word, "spin=", 5)) {
      spin(atof(word + 5));
    } else if (!strncmp(word, "thread=", 7)) {
      pthread_t thread;
      if (pthread_create(&thread, NULL, named_thread, word + 7)) return 1;
      pthread_join(thread, NULL);
    } else if (!strncmp(word, "pulse=", 6)) {
      for (double end = clock_ms() + atof(word + 6); clock_ms() < end; usleep(12000)) spin(3);
    } else if (!strcmp(word, "fork")) {
      if (fork()) return wait(NULL) < 0;
    } else if (!strcmp(word, "wait")) {
      if (write(1, "\n", 1) != 1 || getchar() == EOF) return 1;
    }
  }
  return 0;
}
