// Makes the library calls that it is told to: one command on each line, and one line in answer.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <phaseprof.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), abort()))

static _Atomic long allocations;
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *malloc(size_t size) { allocations++; return __libc_malloc(size); }
void *calloc(size_t count, size_t size) { allocations++; return __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { allocations++; return __libc_realloc(old, size); }

static phaseprof_name kept;
static void *plugin;
static pthread_barrier_t arrived;

static void every_cheap_call(phaseprof_name name) {
  uint64_t start = phaseprof_now();
  phaseprof_activity_begin(name);
  phaseprof_process_activity_begin(name);
  phaseprof_set_value(name, 1);
  phaseprof_set_process_value(name, 2);
  phaseprof_clear_process_value(name);
  phaseprof_clear_value(name);
  phaseprof_process_activity_end(name);
  phaseprof_activity_end(name);
  phaseprof_completed(name, start);
  phaseprof_mark(name);
  phaseprof_mark_interval(name, start, phaseprof_now());
}

// The clock is left open, for hosts whose clock the vDSO cannot read.
static void forbid_system_calls(void) {
#define ALLOW(call) \
  BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      ALLOW(SYS_read), ALLOW(SYS_write), ALLOW(SYS_clock_gettime),
      BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)};
  struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

static void *pass_through(void *unused) {
  phaseprof_activity_begin(kept);
  phaseprof_mark(kept);
  return unused;
}

static void *vanish(void *unused) {
  pass_through(unused);
  return (void *)syscall(SYS_exit, 0);
}

static void *stay(void *unused) {
  pass_through(unused);
  pthread_barrier_wait(&arrived);
  pause();
  return unused;
}

static void *write_numbers(void *count) {
  for (long number = 0; number < (long)count; number++) phaseprof_mark_interval(kept, number, number);
  return NULL;
}

static pthread_t start(void *(*work)(void *), long argument) {
  pthread_t thread;
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 64 << 10);
  REQUIRE(pthread_create(&thread, &small, work, (void *)argument) == 0);
  return thread;
}

// The child takes the commands until it is told to exit.
static long hand_over(long child) {
  REQUIRE(child >= 0);
  if (child) waitpid(child, NULL, 0);
  return syscall(SYS_getpid);
}

static void call_plugin(const char *function, const char *text) {
  phaseprof_name (*intern)(const char *) = dlsym(plugin, "phaseprof_intern");
  REQUIRE(intern && intern != phaseprof_intern);
  ((void (*)(phaseprof_name))dlsym(plugin, function))(intern(text));
}

// In place of a name, `kept` is the one that `keep` made, and `none` is 0.
static phaseprof_name name(const char *text) {
  return !strcmp(text, "kept") ? kept : !strcmp(text, "none") ? 0 : phaseprof_intern(text);
}

static long obey(const char *verb, const char *first, const char *second) {
  long count = first ? atol(first) : 0, number = second ? atol(second) : 0;
#define ON(word) else if (!strcmp(verb, word))
  if (!verb) abort();
  ON("keep") kept = phaseprof_intern(first);
  ON("type") phaseprof_set_process_type(first);
  ON("thread_type") phaseprof_set_thread_type(first);
  ON("attribute") phaseprof_set_attribute(first, second);
  ON("phase") phaseprof_phase(name(first));
  ON("begin") phaseprof_activity_begin(name(first));
  ON("end") phaseprof_activity_end(name(first));
  ON("process_begin") phaseprof_process_activity_begin(name(first));
  ON("process_end") phaseprof_process_activity_end(name(first));
  ON("value") phaseprof_set_value(name(first), number);
  ON("clear") phaseprof_clear_value(name(first));
  ON("process_value") phaseprof_set_process_value(name(first), number);
  ON("process_clear") phaseprof_clear_process_value(name(first));
  ON("completed") phaseprof_completed(name(first), number);
  ON("mark") phaseprof_mark(name(first));
  ON("interval") phaseprof_mark_interval(name(first), 1000, number);
  ON("now") return phaseprof_now();
  ON("cheap_calls") while (count--) every_cheap_call(kept);
  ON("names") while (count--) {
    char text[300];
    snprintf(text, sizeof text, "%0*ld", (int)number, count);
    phaseprof_intern(text);
  }
  ON("allocations") return allocations;
  ON("errno_after_first_call") return errno = EDOM, phaseprof_set_process_type("any"), errno;
  ON("forbid_system_calls") forbid_system_calls();
  ON("strict_seccomp") REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
  ON("limit_descriptors") REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
  ON("limit_file_size") REQUIRE(setrlimit(RLIMIT_FSIZE, &(struct rlimit){0, 0}) == 0);
  ON("get_value") return phaseprof_get_value(name(first), &number) ? number : -1;
  ON("setuid") REQUIRE(setuid(count) == 0);
  ON("fork") return hand_over(fork());
  ON("clone") return hand_over(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
  ON("exit") _exit(0);
  ON("mark_and_crash") phaseprof_mark(name(first)), raise(SIGKILL);
  ON("load") REQUIRE((plugin = dlopen(first, RTLD_NOW | RTLD_LOCAL)));
  ON("plugin") call_plugin(first, second);
  ON("passing_threads") while (count--) pthread_join(start(pass_through, 0), NULL);
  ON("vanishing_threads") while (count--) pthread_join(start(vanish, 0), NULL);
  ON("staying_threads") {
    pthread_barrier_init(&arrived, NULL, count + 1);
    while (count--) start(stay, 0);
    pthread_barrier_wait(&arrived);
  }
  ON("writers") while (count--) start(write_numbers, number);
  else abort();
  return 0;
}

// No stdio: it allocates, and makes system calls of its own.
int main(void) {
  for (char line[1024], answer[32];;) {
    ssize_t len = read(0, line, sizeof line - 1);
    if (len <= 0) return 0;
    line[len] = 0;
    char *verb = strtok(line, " \n"), *first = strtok(NULL, " \n"), *second = strtok(NULL, " \n");
    len = snprintf(answer, sizeof answer, "%ld\n", obey(verb, first, second));
    REQUIRE(write(1, answer, len) == len);
  }
}
