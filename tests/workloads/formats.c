// Something of all that the exports carry: two processes, a second thread, phases, overlapping
// activities, values, an attribute, markers and an inlined call.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "phaseprof.h"
#include "spin.h"

static inline __attribute__((always_inline)) void mix(double ms) { spin_ms(ms); }

KEEP void load(void) { spin_ms(60); }

KEEP void serve(int tenant) {
  uint64_t start = phaseprof_now();
  phaseprof_set_value(phaseprof_intern("tenant"), tenant);
  phaseprof_activity_begin(phaseprof_intern("request"));
  mix(40);
  phaseprof_activity_end(phaseprof_intern("request"));
  phaseprof_clear_value(phaseprof_intern("tenant"));
  phaseprof_mark_interval(phaseprof_intern("reply"), start, phaseprof_now());
}

KEEP void *flush(void *unused) {
  phaseprof_set_thread_type("io");
  phaseprof_activity_begin(phaseprof_intern("flush"));
  spin_ms(20);
  serve(7);
  return unused;
}

int main(void) {
  phaseprof_set_process_type("browser");
  phaseprof_set_attribute("version", "1.4");
  phaseprof_phase(phaseprof_intern("load"));
  load();
  if (fork() != 0) return wait(NULL) < 0;

  phaseprof_set_process_type("renderer");
  phaseprof_phase(phaseprof_intern("serve"));
  pthread_t thread;
  pthread_create(&thread, NULL, flush, NULL);
  for (int tenant = -1; tenant <= 1; tenant++) serve(tenant);
  return pthread_join(thread, NULL);
}
