// cc -O2 worker.c $(pkg-config --cflags --libs phaseprof)
#include <phaseprof_scope.h>

static void compute(long turns) {
  for (volatile long turn = 0; turn < turns; turn++) {}
}

static void handle_request(int tenant) {
  PHASEPROF_ACTIVITY(PHASEPROF_NAME("request"));
  PHASEPROF_VALUE(PHASEPROF_NAME("tenant"), tenant);
  PHASEPROF_INTERVAL(PHASEPROF_NAME("latency"));
  compute(20000000);
}

int main(void) {
  phaseprof_set_process_type("worker");
  phaseprof_phase(PHASEPROF_NAME("serve"));
  for (int number = 0; number < 20; number++) {
    handle_request(number % 2);
    PHASEPROF_PROCESS_ACTIVITY(PHASEPROF_NAME("cleanup"));
    compute(20000000);
  }
}
