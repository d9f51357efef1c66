// Annotated programs, chosen by the first argument.
#include <phaseprof.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

KEEP void load_data(void) { spin_ms(750); }
KEEP void serve_requests(void) { spin_ms(2250); }
KEEP void parse(long turns) { spin_turns(turns); }
KEEP void render(long turns) { spin_turns(turns); }
KEEP void work(void) { spin_ms(200); }

static void phases(void) {
  phaseprof_phase(phaseprof_intern("load"));
  load_data();
  phaseprof_phase(phaseprof_intern("serve"));
  serve_requests();
}

static void activities(void) {
  double start = thread_cpu_ms();
  spin_turns(50000000);
  long turns_in_50_us = 50000000 / (thread_cpu_ms() - start) / 20;
  phaseprof_name parsing = phaseprof_intern("parse"), rendering = phaseprof_intern("render");
  for (int round = 0; round < 15000; round++) {
    phaseprof_activity_begin(parsing);
    parse(turns_in_50_us);
    phaseprof_activity_end(parsing);
    phaseprof_activity_begin(rendering);
    render(turns_in_50_us);
    phaseprof_activity_end(rendering);
  }
}

// Each generation says its role and its id, works, and starts the next.
static void family(char *self, const char *role) {
  printf("%s %d\n", role, getpid());
  fflush(stdout);
  work();
  if (!strcmp(role, "from-environment")) {
    if (fork() == 0) execl(self, self, "same-environment", NULL);
  } else if (!strcmp(role, "same-environment")) {
    if (fork() == 0) execl(self, self, "by-rule", NULL);
  } else if (!strcmp(role, "by-rule")) {
    if (fork() == 0) execl(self, self, "declares", NULL);
  } else if (!strcmp(role, "declares")) {
    phaseprof_set_process_type("declared");
    if (fork() == 0) execl(self, self, "inherits", NULL);
  } else if (!strcmp(role, "inherits")) {
    if (fork() == 0) family(self, "forked");
  } else if (!strcmp(role, "parent")) {
    if (fork() == 0) {
      setenv("PHASEPROF_TYPE", "child", 1);
      execl(self, self, "from-environment", NULL);
    }
  }
  wait(NULL);
}

int main(int count, char **words) {
  if (count < 2) return 2;
  if (!strcmp(words[1], "phases")) phases();
  else if (!strcmp(words[1], "activities")) activities();
  else family(words[0], words[1]);
  return 0;
}
