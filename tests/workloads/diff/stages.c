// Three stages that take 50%, 30% and 20% of the milliseconds given, in rounds of uneven length.
// With -DREGRESSION, `render` does more, and the whole takes 10% longer.
#include <stdlib.h>
#include <unistd.h>

#include "spin.h"

#ifdef REGRESSION
#define RENDER_SHARE 0.4
// Moves every function that follows it.
KEEP void added(void) { __asm__ volatile(".fill 777, 1, 0x90"); }
#else
#define RENDER_SHARE 0.3
#endif

static double due_ms;

// Each stage ends at a running total of CPU time, so that overshoots do not add up.
static inline __attribute__((always_inline)) void spend(double ms) {
  for (due_ms += ms; thread_cpu_ms() < due_ms;) spin_turns(100000);
}

KEEP void parse(double ms) { spend(ms); }
KEEP void render(double ms) { spend(ms); }
KEEP void flush(double ms) { spend(ms); }

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  double left_ms = atof(argv[1]);
  srand48(getpid());
  due_ms = thread_cpu_ms();
  while (left_ms > 0) {
    double round_ms = 5 + 10 * drand48();
    if (round_ms > left_ms) round_ms = left_ms;
    parse(round_ms * 0.5);
    render(round_ms * RENDER_SHARE);
    flush(round_ms * 0.2);
    left_ms -= round_ms;
  }
  return 0;
}
