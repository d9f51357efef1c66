// `costs time` prints nanoseconds for each kind of call. `costs memory` annotates as a small service
// would, with no markers, and prints its resident KiB; with -DWITHOUT_LIBRARY it only prints.
#include <stdio.h>
#include <string.h>

#include "spin.h"

#ifdef WITHOUT_LIBRARY
static void describe(void) {}
static void annotate(const char *text, int number) { (void)text, (void)number; }
static void print_times(void) {}
#else
#include <phaseprof.h>

#define ROUNDS 200
#define CALLS 20000

// The fastest round is the one that the rest of the machine disturbed least.
#define TIME(label, calls)                           \
  do {                                               \
    double best = 1e9;                               \
    for (int round = 0; round < ROUNDS; round++) {   \
      double start = thread_cpu_ms();                \
      for (int call = 0; call < CALLS; call++) {     \
        calls;                                       \
      }                                              \
      double spent = thread_cpu_ms() - start;        \
      if (spent < best) best = spent;                \
    }                                                \
    printf("%s %.1f\n", label, best * 1e6 / CALLS);  \
  } while (0)

static void print_times(void) {
  phaseprof_name name = phaseprof_intern("work");
  TIME("activity", phaseprof_activity_begin(name); phaseprof_activity_end(name));
  phaseprof_name outer = phaseprof_intern("outer");
  phaseprof_activity_begin(outer);
  TIME("nested", phaseprof_activity_begin(name); phaseprof_activity_end(name));
  phaseprof_activity_end(outer);
  TIME("value", phaseprof_set_value(name, call); phaseprof_clear_value(name));
  static const uint8_t trace_id[16] = {1}, span_id[8] = {2};
  TIME("span", phaseprof_set_span(trace_id, span_id));
  TIME("marker", phaseprof_mark(name));
  TIME("clock", phaseprof_now());
}

static void describe(void) {
  phaseprof_set_process_type("service");
  phaseprof_set_attribute("version", "1.4");
}

static void annotate(const char *text, int number) {
  phaseprof_name name = phaseprof_intern(text);
  if (number < 5) phaseprof_phase(name);
  phaseprof_activity_begin(name);
  phaseprof_set_value(name, number);
  phaseprof_clear_value(name);
  phaseprof_activity_end(name);
}
#endif

int main(int count, char **arguments) {
  if (count > 1 && !strcmp(arguments[1], "time")) return print_times(), 0;
  describe();
  for (int number = 0; number < 100; number++) {
    char text[32];
    snprintf(text, sizeof text, "requests/kind-%d", number);
    annotate(text, number);
    // Both builds are to page in libc's code for formatting.
    __asm__ volatile("" : : "r"(text) : "memory");
  }
  FILE *rollup = fopen("/proc/self/smaps_rollup", "r");
  long own = 0;
  for (char line[256]; rollup && fgets(line, sizeof line, rollup);) {
    long kibibytes;
    if (sscanf(line, "Rss: %ld", &kibibytes) == 1) printf("resident %ld\n", kibibytes);
    if (sscanf(line, "Pss_Anon: %ld", &kibibytes) == 1) own += kibibytes;
    if (sscanf(line, "Pss_Shmem: %ld", &kibibytes) == 1) own += kibibytes;
  }
  printf("own %ld\n", own);
}
