// c++ -O2 worker.cpp $(pkg-config --cflags --libs phaseprof)
#include <phaseprof.hpp>

static void compute(long turns) {
  for (volatile long turn = 0; turn < turns;) turn = turn + 1;
}

static void handle_request(int tenant) {
  phaseprof::Activity activity(PHASEPROF_NAME("request"));
  phaseprof::Value value(PHASEPROF_NAME("tenant"), tenant);
  phaseprof::Interval interval(PHASEPROF_NAME("latency"));
  compute(20'000'000);
}

int main() {
  phaseprof_set_process_type("worker");
  phaseprof_phase(PHASEPROF_NAME("serve"));
  for (int number = 0; number < 20; number++) {
    handle_request(number % 2);
    phaseprof::ProcessActivity activity(PHASEPROF_NAME("cleanup"));
    compute(20'000'000);
  }
}
