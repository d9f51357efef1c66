// Runs, sleeps and waits in known ways. The first argument names one of the functions in `main`.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "phaseprof.h"
#include "spin.h"

static const char *variant = "";

static int is(const char *name) { return strcmp(variant, name) == 0; }

static void check(int is_well, const char *what) {
  if (is_well) return;
  perror(what);
  exit(1);
}

static void share_one_cpu(void) {
  cpu_set_t allowed, one;
  check(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "sched_getaffinity");
  int cpu = 0;
  while (!CPU_ISSET(cpu, &allowed)) cpu++;
  CPU_ZERO(&one);
  CPU_SET(cpu, &one);
  check(sched_setaffinity(0, sizeof one, &one) == 0, "sched_setaffinity");
}

// So that times by the clock hold on a busy machine.
static void be_punctual(void) {
  if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1})) setpriority(PRIO_PROCESS, 0, -20);
}

static struct rusage usage(void) {
  struct rusage now;
  getrusage(RUSAGE_SELF, &now);
  return now;
}

// A thread that is preempted on its way to sleep can miss the whole sleep.
static void really_sleep(void) {
  for (long before = usage().ru_nvcsw; usage().ru_nvcsw == before;) usleep(2000);
}

static void send_byte(int to) { check(write(to, "x", 1) == 1, "write"); }

static int receive_byte(int from) { return read(from, &(char){0}, 1) == 1; }

// Prints its CPU time in microseconds, and how often it was preempted.
static void bursts(void) {
  share_one_cpu();
  for (int burst = 0; burst < 50; burst++) {
    really_sleep();
    spin_ms(burst % 5 == 4 ? 20 : 3);
  }
  really_sleep();
  struct rusage used = usage();
  long seconds = used.ru_utime.tv_sec + used.ru_stime.tv_sec;
  printf("%ld %ld\n", seconds * 1000000 + used.ru_utime.tv_usec + used.ru_stime.tv_usec,
         used.ru_nivcsw);
}

KEEP static void hog(void) {
  share_one_cpu();
  spin_ms(120000);
}

static void connect_over_tcp(int ends[2]) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  check(bind(listener, (void *)&address, sizeof address) == 0 && listen(listener, 1) == 0, "listen");
  getsockname(listener, (void *)&address, &(socklen_t){sizeof address});
  ends[0] = socket(AF_INET, SOCK_STREAM, 0);
  check(connect(ends[0], (void *)&address, sizeof address) == 0, "connect");
  ends[1] = accept(listener, NULL, NULL);
}

KEEP static void call_server(int server) {
  send_byte(server);
  if (is("poll") || is("poll-in-activity")) {
    int poll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(poll, EPOLL_CTL_ADD, server, &event);
    check(epoll_wait(poll, &event, 1, -1) == 1, "epoll_wait");
    close(poll);
  }
  check(receive_byte(server), "read");
  NO_TAIL_CALL();
}

// 20 calls of 25 ms, and prints the nanoseconds that they took. The variants are unix, tcp, poll
// and poll-in-activity.
static void calls(void) {
  int ends[2];
  be_punctual();
  if (is("tcp")) connect_over_tcp(ends);
  else check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "socketpair");
  if (fork() == 0) {
    phaseprof_set_process_type("client");
    phaseprof_set_thread_type("caller");
    phaseprof_phase(phaseprof_intern("calling"));
    if (!is("poll")) phaseprof_activity_begin(phaseprof_intern("request"));
    uint64_t start_ns = phaseprof_now();
    for (int call = 0; call < 20; call++) call_server(ends[0]);
    printf("%llu\n", (unsigned long long)(phaseprof_now() - start_ns));
    return;
  }
  phaseprof_set_process_type("server");
  close(ends[0]);
  while (receive_byte(ends[1])) {
    usleep(25000);
    send_byte(ends[1]);
  }
  wait(NULL);
}

// Waits that the timer ends, in a call that would count as blocked if a process had ended it.
static void timeouts(void) {
  int ends[2];
  share_one_cpu();
  check(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "socketpair");
  setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, 10000}, sizeof(struct timeval));
  for (int turn = 0; turn < 20; turn++) {
    really_sleep();
    receive_byte(ends[0]);
  }
}

KEEP static void short_task(void) { spin_ms(1); }

static void in_short_steps(int steps) {
  while (steps-- > 0) {
    phaseprof_activity_begin(phaseprof_intern("step"));
    spin_ms(1);
    phaseprof_activity_end(phaseprof_intern("step"));
  }
}

KEEP static void stalled_task(void) {
  if (is("wait")) usleep(300000);
  else if (is("forever")) pause();
  else if (is("nested")) in_short_steps(300);
  else spin_ms(300);
  NO_TAIL_CALL();
}

// A loop of 1 ms tasks, of which one stalls. With `plain` they are no activities, with `busy`
// the loop never sleeps, and with `nested` the long task is made of short activities.
static void stall(void) {
  be_punctual();
  phaseprof_name task = is("plain") ? 0 : phaseprof_intern("task");
  for (int turn = 0; turn < 300; turn++) {
    if (!is("busy")) really_sleep();
    if (task) phaseprof_activity_begin(task);
    if (turn == 150) stalled_task();
    else short_task();
    if (task) phaseprof_activity_end(task);
  }
}

KEEP static void wait_briefly(void) {
  usleep(30);
  NO_TAIL_CALL();
}

KEEP static void wait_long(void) {
  volatile char deeper[256];
  deeper[0] = 0;
  usleep(10000 + deeper[0]);
  NO_TAIL_CALL();
}

// Far more waits than are sampled, and a few long ones among them.
static void naps(void) {
  be_punctual();
  for (int turn = 0; turn < 30000; turn++) {
    if (turn % 1000 == 500) wait_long();
    wait_briefly();
  }
}

static void idle(void) { pause(); }

int main(int count, char **arguments) {
  check(count > 1, "no argument");
  if (count > 2) variant = arguments[2];
#define OFFER(function) \
  if (strcmp(arguments[1], #function) == 0) return function(), 0
  OFFER(bursts);
  OFFER(hog);
  OFFER(calls);
  OFFER(timeouts);
  OFFER(stall);
  OFFER(naps);
  OFFER(idle);
  return 2;
}
