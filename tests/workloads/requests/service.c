// `service slow` has three kinds of request, and one in fifty of each takes 120 ms: `render` in a function,
// `price` for a lock that a job holds, and `fetch` for a peer. Between requests it waits for work.
// `service ids` changes its span far more often than it is sampled.
// `service hangs` has 16 requests that wait for 120 ms, at a place where thousands of others wait briefly.
#include <phaseprof_scope.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "spin.h"

#define SLOW_MS 120

static pthread_mutex_t prices = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_due, is_held;
static int peer[2];

KEEP static void rebuild_template(void) { spin_ms(SLOW_MS); }

KEEP static void render(bool is_slow) {
  if (is_slow) rebuild_template();
  spin_turns(200000);
}

KEEP static void refresh_prices(void) {
  pthread_mutex_lock(&prices);
  sem_post(&is_held);
  usleep(SLOW_MS * 1000);
  pthread_mutex_unlock(&prices);
  NO_TAIL_CALL();
}

static void *job(void *unused) {
  while (!sem_wait(&is_due)) refresh_prices();
  return unused;
}

KEEP static void price(bool is_slow) {
  (void)is_slow;
  pthread_mutex_lock(&prices);
  pthread_mutex_unlock(&prices);
  NO_TAIL_CALL();
}

KEEP static void answer_slowly(void) {
  for (char is_slow; read(peer[1], &is_slow, 1) == 1;) {
    if (is_slow) usleep(SLOW_MS * 1000);
    if (write(peer[1], &is_slow, 1) != 1) break;
  }
  NO_TAIL_CALL();
}

KEEP static void fetch(bool is_slow) {
  if (write(peer[0], &is_slow, 1) != 1 || read(peer[0], &is_slow, 1) != 1) _exit(1);
  NO_TAIL_CALL();
}

// A request's trace id is 0xab, zeros and its number. Its span id is 0xcd, zeros and that number.
#define SPAN_OF(number) \
  PHASEPROF_SPAN(((uint8_t[16]){0xab, [14] = (number) >> 8, (number)}), ((uint8_t[8]){0xcd, [6] = (number) >> 8, (number)}))

static void serve(int number, phaseprof_name name, void (*handle)(bool), bool is_slow) {
  PHASEPROF_INTERVAL(name);
  PHASEPROF_ACTIVITY(name);
  PHASEPROF_VALUE(PHASEPROF_NAME("tenant"), number % 50);
  SPAN_OF(number);
  handle(is_slow);
}

KEEP static void wait_for_work(void) {
  poll(NULL, 0, 4);
  NO_TAIL_CALL();
}

KEEP static void even(void) { spin_turns(20000); }
KEEP static void odd(void) { spin_turns(20001); }

int main(int count, char **words) {
  if (count < 2 || socketpair(AF_UNIX, SOCK_STREAM, 0, peer)) return 2;
  if (!fork()) return close(peer[0]), answer_slowly(), 0;
  pthread_t thread;
  pthread_create(&thread, NULL, job, NULL);
  phaseprof_phase(PHASEPROF_NAME("serve"));
  // Until a profiler has seen its type, a process's time in the run queue is not followed.
  usleep(600000);

  for (int number = 1; !strcmp(words[1], "ids") && thread_cpu_ms() < 1000; number = number % 60000 + 1) {
    SPAN_OF(number);
    number % 2 ? odd() : even();
  }
  for (int number = 1; !strcmp(words[1], "slow") && number <= 200; number++) {
    bool is_slow = number % 50 == 7;
    serve(number, PHASEPROF_NAME("render"), render, is_slow);
    if (is_slow) sem_post(&is_due), sem_wait(&is_held);
    serve(number, PHASEPROF_NAME("price"), price, is_slow);
    serve(number, PHASEPROF_NAME("fetch"), fetch, is_slow);
    wait_for_work();
  }
  for (int number = 1; !strcmp(words[1], "hangs") && number <= 16 * 2000; number++) {
    serve(number, PHASEPROF_NAME("fetch"), fetch, number % 2000 == 0);
  }
}
