// The child of `parents` in kinds.c that does not link the library.
#include <signal.h>

#include "spin.h"

KEEP void child_early(double ms) { spin_ms(ms); }
KEEP void child_late(double ms) { spin_ms(ms); }

int main(void) {
  child_early(60);
  raise(SIGSTOP);
  child_late(60);
  return 0;
}
