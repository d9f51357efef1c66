// Every kind of annotation. Those that use the log wait for stdin before they end, since a region
// cannot be opened once its process is gone.
#include "scenario.h"

SPINNER(before_any)
SPINNER(in_first)
SPINNER(in_second)
SPINNER(in_sub_phase)
SPINNER(after_repeat)

static void reach_in_order(const char *first, const char *second) {
  phaseprof_set_attribute("first", first);
  before_any(40);
  phaseprof_phase(N(first));
  in_first(60);
  phaseprof_phase(N(second));
  in_second(60);
  phaseprof_phase(N("serve/warm"));
  in_sub_phase(60);
  phaseprof_phase(N(first));
  after_repeat(60);
}

static void phases(void) {
  if (fork() == 0) return reach_in_order("paint", "load");
  if (fork() == 0) return reach_in_order("load", "paint");
  reap_all();
}

// The children stop themselves halfway, and go on when the parent is ready.
SPINNER(child_early)
SPINNER(child_late)

static void parents(void) {
  phaseprof_phase(N("boot"));
  pid_t children[3];
  for (int child = 0; child < 3; child++) {
    if ((children[child] = fork()) > 0) continue;
    if (child == 1) execl(getenv("UNANNOTATED"), "unannotated", NULL);
    if (child == 2) phaseprof_phase(N("own"));
    child_early(60);
    raise(SIGSTOP);
    return child_late(60);
  }
  for (int child = 0; child < 3; child++) waitpid(children[child], NULL, WUNTRACED);
  phaseprof_phase(N("ready"));
  for (int child = 0; child < 3; child++) kill(children[child], SIGCONT);
  reap_all();
}

// Activities change every few microseconds here.
KEEP void in_a(void) { spin_turns(5000); }
KEEP void in_a_and_b(void) { spin_turns(5000); }
KEEP void in_b(void) { spin_turns(5000); }
KEEP void in_neither(void) { spin_turns(5000); }
SPINNER(in_sixteen)
SPINNER(bystander)

static void *stand_by(void *unused) { return bystander(60), unused; }

static void activities(void) {
  phaseprof_name a = N("a"), b = N("b");
  for (double end = thread_cpu_ms() + 300; thread_cpu_ms() < end;) {
    phaseprof_activity_begin(a);
    in_a();
    phaseprof_activity_begin(b);
    phaseprof_activity_begin(b);
    in_a_and_b();
    phaseprof_activity_end(a);
    phaseprof_activity_end(b);
    in_b();
    phaseprof_activity_end(b);
    in_neither();
  }
  phaseprof_process_activity_begin(N("gc"));
  for (long open = 0; open < 17; open++) phaseprof_activity_begin(numbered("open/", open));
  pthread_t other = start(stand_by, 0);
  in_sixteen(60);
  pthread_join(other, NULL);
  phaseprof_activity_end(a);
}

KEEP void in_numbered(void) { spin_turns(100000); }

static void many_names(void) {
  for (long number = 0; number < 10000; number++) {
    phaseprof_name name = numbered("job/", number);
    phaseprof_set_value(N("job"), number / 50);
    phaseprof_activity_begin(name);
    in_numbered();
    phaseprof_activity_end(name);
    phaseprof_mark(name);
  }
  getchar();
}

SPINNER(turned_out_slow)
SPINNER(turned_out_fine)

static void backward(void) {
  phaseprof_name slow = N("slow");
  pthread_t other = start(stand_by, 0);
  for (int round = 0; round < 40; round++) {
    uint64_t since = phaseprof_now();
    turned_out_slow(3);
    phaseprof_completed(slow, since);
    turned_out_fine(3);
  }
  pthread_join(other, NULL);
  getchar();
}

SPINNER(with_both)
SPINNER(with_the_process_value)
SPINNER(with_none)
SPINNER(with_a_new_value)

static void values(void) {
  phaseprof_set_attribute("startup", "warm");
  phaseprof_set_attribute("startup", "cold");
  phaseprof_set_process_value(N("tenant"), INT64_MIN);
  phaseprof_set_value(N("queue"), 3);
  with_both(50);
  phaseprof_clear_value(N("queue"));
  with_the_process_value(50);
  phaseprof_clear_process_value(N("tenant"));
  with_none(50);
  for (long request = 0; request < 2000; request++) {
    phaseprof_set_value(N("request"), request);
    with_a_new_value(0.4);
  }
}

static void markers(void) {
  for (uint64_t us = 1; us <= 100; us++) {
    uint64_t now = phaseprof_now();
    phaseprof_mark_interval(N("paint"), now - us * 1000, now);
    phaseprof_mark(N("tick"));
  }
  getchar();
}

int main(int argc, char **argv) {
  SCENARIO(phases);
  SCENARIO(parents);
  SCENARIO(activities);
  SCENARIO(many_names);
  SCENARIO(backward);
  SCENARIO(values);
  SCENARIO(markers);
  return 2;
}
