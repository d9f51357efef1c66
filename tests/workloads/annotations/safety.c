// The library in the places where it must keep working. A line on stdin lets a scenario go on.
#include "scenario.h"

#include <sys/resource.h>
#include <sys/syscall.h>

SPINNER(serve)

static void serve_once(const char *activity) {
  phaseprof_activity_begin(N(activity));
  serve(80);
  phaseprof_activity_end(N(activity));
  for (int count = 0; count < 100; count++) phaseprof_mark(N(activity));
}

static void service(void) {
  phaseprof_set_process_type("service");
  phaseprof_set_thread_type("acceptor");
  phaseprof_set_attribute("version", "1.4");
  phaseprof_phase(N("boot"));
  phaseprof_phase(N("ready"));
  phaseprof_process_activity_begin(N("up"));
  N("request");
  printf("%llu\n", (unsigned long long)phaseprof_now());
  fflush(stdout);
  while (getchar() != EOF) serve_once("request"), say("served");
}

static void be_child(const char *activity) {
  phaseprof_phase(N(activity));
  getchar();
  serve_once(activity);
  _exit(0);
}

static void children(void) {
  phaseprof_phase(N("boot"));
  phaseprof_activity_begin(N("spawning"));
  if (fork() == 0) be_child("forked");
  // No atfork handler runs here.
  if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) be_child("cloned");
  phaseprof_activity_end(N("spawning"));
  reap_all();
  serve_once("parent");
}

KEEP void in_task(void) { spin_turns(60000); }
KEEP void in_no_task(void) { spin_turns(60000); }

static void *pass_through(void *unused) {
  phaseprof_mark(N("thread"));
  in_no_task();
  // It is never ended, and must not show on the next owner of the slot.
  phaseprof_activity_begin(N("task"));
  in_task();
  return unused;
}

// More threads than the region has slots.
static void churn(void) {
  phaseprof_phase(N("boot"));
  getchar();
  for (int round = 0; round < 500; round++) {
    pthread_t threads[20];
    for (int index = 0; index < 20; index++) threads[index] = start(pass_through, 0);
    for (int index = 0; index < 20; index++) pthread_join(threads[index], NULL);
  }
}

static void crash(void) {
  setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
  phaseprof_phase(N("boot"));
  getchar();
  for (int count = 0; count < 1000; count++) phaseprof_mark(N("last words"));
  raise(SIGSEGV);
}

KEEP void scribble(void) {
  FILE *maps = fopen("/proc/self/maps", "r");
  for (char line[512]; fgets(line, sizeof line, maps);) {
    unsigned long first, end;
    if (!strstr(line, "phaseprof-region") || sscanf(line, "%lx-%lx", &first, &end) != 2) continue;
    // Small numbers pass for counts and indexes where large ones would not.
    for (uint64_t *word = (uint64_t *)first; word < (uint64_t *)end; word++)
      *word = ((uint64_t)mrand48() << 32 ^ lrand48()) >> lrand48() % 64;
  }
  fclose(maps);
}

static void noise(void) {
  if (fork() == 0) {
    phaseprof_phase(N("noisy"));
    getchar();
    for (double end = thread_cpu_ms() + 400; thread_cpu_ms() < end;) scribble();
    _exit(0);
  }
  if (fork() == 0) be_child("neighbour");
  reap_all();
}

int main(int argc, char **argv) {
  // Children share stdin, and each must take only its own line.
  setvbuf(stdin, NULL, _IONBF, 0);
  SCENARIO(service);
  SCENARIO(children);
  SCENARIO(churn);
  SCENARIO(crash);
  SCENARIO(noise);
  return 2;
}
