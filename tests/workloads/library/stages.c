// A program with no annotations: `stages` runs each stage once, in a forked child too, and
// `stages hot` calls `serve` for as long as it has a probe.
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#ifndef GREETING
#define GREETING "done"
#endif

KEEP void before(void) { spin_ms(100); }
KEEP void during(void) { spin_ms(100); }
KEEP void in_child(void) { spin_ms(100); }

// The names are those that GCC gives to a function's specialized copy and to its rare paths.
KEEP void rare_path(void) __asm__("serve.cold");
KEEP void rare_path(void) { NO_TAIL_CALL(); }
KEEP void serve(void) __asm__("serve.isra.0");
KEEP void serve(void) { NO_TAIL_CALL(); }
KEEP void start(void) { NO_TAIL_CALL(); }
int variable = 7;

static int is_probed(void) { return *(volatile unsigned char *)serve == 0xcc; }

int main(int count, char **arguments) {
  if (count > 1 && arguments[1][0] == 'h') {
    int was_probed = is_probed();
    for (double end = thread_cpu_ms() + 30000; is_probed() && thread_cpu_ms() < end;) serve();
    printf("probed: %d, then %d\n", was_probed, is_probed());
    return 0;
  }
#ifdef WAIT_FOR_PROBE
  for (int tries = 0; !is_probed() && tries < 60000; tries++) usleep(1000);
#endif
  start();
  rare_path();
  before();
  serve();
  during();
  pid_t child = fork();
  if (child == 0) return in_child(), 0;
  int status;
  if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0 || variable != 7) abort();
  puts(GREETING);
}
