// A tracer that publishes OpenTelemetry's thread context, with -DTRACER; a program that uses it, with -DPROGRAM.
// Given a path, the program loads the tracer from there.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stddef.h>

#include "spin.h"

struct record {
  uint8_t trace_id[16], span_id[8], is_valid, flags;
  uint16_t attributes_len;
};

#ifdef TRACER
__thread const struct record *otel_thread_ctx_v1;
// This much does not fit the room that the loader keeps for libraries that come late.
__thread char ballast[BALLAST];

KEEP void attach(const struct record *record) {
  ballast[0]++;
  otel_thread_ctx_v1 = record;
}
#endif

#ifdef PROGRAM
void attach(const struct record *) __attribute__((weak));
static void (*attach_record)(const struct record *);

KEEP static void traced(void) { spin_ms(5); }
KEEP static void changing(void) { spin_ms(2); }
KEEP static void wild(void) { spin_ms(2); }
KEEP static void untraced(void) { spin_ms(2); }

static void *work(void *unused) {
  struct record record = {{0x12, [15] = 0x34}, {0x56, [7] = 0x78}, 1, 0, 0}, invalid = record;
  invalid.is_valid = 0;
  for (int round = 0; round < 50; round++) {
    attach_record(&record), traced();
    attach_record(&invalid), changing();
    attach_record((void *)(uintptr_t)(round % 2 ? 8 : -4096)), wild();
    attach_record(NULL), untraced();
  }
  return unused;
}

int main(int count, char **words) {
  attach_record = count > 1 ? (void (*)(const struct record *))dlsym(dlopen(words[1], RTLD_NOW), "attach") : attach;
  pthread_t thread;
  return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL);
}
#endif
