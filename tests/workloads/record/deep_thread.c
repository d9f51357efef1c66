// A thread that works 100 KiB below a frame of 512 KiB, as rustc's does.
#include <pthread.h>

#include "spin.h"

#define FRAME(name, kibibytes, call)                 \
  KEEP void name(void) {                             \
    char locals[(kibibytes) << 10];                  \
    __asm__ volatile("" : : "r"(locals) : "memory"); \
    call;                                            \
    __asm__ volatile("" : : "r"(locals) : "memory"); \
  }

KEEP void work(void) { spin_ms(400); }
FRAME(middle, 100, work())
FRAME(outer, 512, middle())

static void *start(void *unused) {
  outer();
  return unused;
}

int main(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, start, NULL) || pthread_join(thread, NULL);
}
