// Processes and threads that begin and end in every way.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

LEAF(leaf, WORK_MS)
LEAF(brief_leaf, 20)

static void succeeds(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}
#define IN_CHILD(fork_call, work) \
  pid_t child = fork_call;        \
  if (child == 0) {               \
    work;                         \
    _exit(0);                     \
  }                               \
  succeeds(child)

CALLER(forked, IN_CHILD(fork(), leaf()))
CALLER(vforked, IN_CHILD(vfork(), leaf()))
CALLER(brief_forks, for (int turn = 0; turn < 20; turn++) { IN_CHILD(fork(), brief_leaf()); })
CALLER(daemonized, CHECK(daemon(1, 1) == 0); leaf())
CALLER(killed, if (fork() == 0) { leaf(); raise(SIGKILL); } wait(NULL))
CALLER(deleted, CHECK(unlink(arguments[0]) == 0); leaf())
CALLER(replaced, CHECK(rename(arguments[2], arguments[0]) == 0); leaf())
CALLER(unprivileged, CHECK(setuid(65534) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0); leaf())

// Runs each of its arguments, one after the other.
KEEP void spawns(void) {
  for (char **program = arguments + 2; *program; program++) {
    pid_t child;
    CHECK(posix_spawn(&child, *program, NULL, NULL, (char *[]){*program, NULL}, environ) == 0);
    succeeds(child);
  }
}

// The same, and all get the PID that the first one had.
KEEP void reuses_pid(void) {
  pid_t pid = 0;
  for (char **program = arguments + 2; *program; program++) {
    struct clone_args how = {.exit_signal = SIGCHLD};
    if (pid) how.set_tid = (size_t)&pid, how.set_tid_size = 1;
    IN_CHILD(syscall(SYS_clone3, &how, sizeof how), CHECK(execl(*program, *program, NULL) == 0));
    pid = child;
  }
}

static pthread_t main_thread;
static pthread_t start(void *(*function)(void *)) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, function, NULL) == 0);
  return thread;
}

// It loads its library only once /proc/PID has no mappings to show.
KEEP void *survivor(void *result) {
  pthread_join(main_thread, NULL);
  ((void (*)(void))dlsym(dlopen(arguments[2], RTLD_NOW), "entry"))();
  return result;
}
CALLER(main_exits_first, main_thread = pthread_self(); start(survivor); pthread_exit(NULL))

KEEP void *becomes_another(void *result) {
  CHECK(execv(arguments[2], arguments + 2) == 0);
  return result;
}
CALLER(exec_in_thread, pthread_join(start(becomes_another), NULL))

KEEP void *forks(void *result) {
  forked();
  return result;
}
CALLER(fork_in_thread, pthread_join(start(forks), NULL))

KEEP void *brief_thread(void *result) {
  spin_ms(5);
  return result;
}
CALLER(brief_threads, for (int turn = 0; turn < 60; turn++) pthread_join(start(brief_thread), NULL))

// Says that it is ready, and works once its input has ended.
CALLER(waits, if (arguments[2]) unlink(arguments[0]); puts("ready"); fflush(stdout); getchar(); leaf())

MAIN(CASE(forked), CASE(vforked), CASE(brief_forks), CASE(daemonized), CASE(killed), CASE(deleted),
     CASE(replaced), CASE(unprivileged), CASE(spawns), CASE(reuses_pid), CASE(main_exits_first),
     CASE(exec_in_thread), CASE(fork_in_thread), CASE(brief_threads), CASE(waits))
