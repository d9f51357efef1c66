// A chain that only DWARF can tell. Tests know the lines by the comments at their ends.
#include "cases.h"

#define INLINE static inline __attribute__((always_inline))

static KEEP void hidden_leaf(void) {
  for (double end = thread_cpu_ms() + WORK_MS; thread_cpu_ms() < end;) {
    for (long turn = 0; turn < 300000; turn++) __asm__ volatile("");  // hidden_leaf
  }
}

INLINE void inlined_inner(void) {
  hidden_leaf();  // inlined_inner
  NO_TAIL_CALL();
}

INLINE void inlined_outer(void) {
  inlined_inner();  // inlined_outer
}

static KEEP void hidden_caller(void) {
  inlined_outer();  // hidden_caller
}

int main(void) {
  hidden_caller();  // main
  return 0;
}
